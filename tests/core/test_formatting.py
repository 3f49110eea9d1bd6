import pytest

from outlier_pipeline.core.formatting import format_relative_change


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (200, 150, "-25%"),
        (-200, -150, "+25%"),
        (5, 5, "0%"),
        (5, 0, "-100%"),
        (0, 5, "from nothing"),
        (1e6, 1, "down >99.9%"),
        (1e6, 1e6 + 1, "up <0.01%"),
    ],
)
def test_format_relative_change_puts_no_sign_before_a_bound(before, after, expected):
    assert format_relative_change(before, after) == expected
