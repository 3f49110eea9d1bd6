"""A hint never suggests a name that has a different meaning."""

import pytest

from outlier_pipeline import Pipeline, SpecError


def get_hint(**options):
    rule = {"column": "x", "detector": "iqr", "action": "keep", "reason": "Test.", **options}
    with pytest.raises(SpecError) as raised:
        Pipeline.from_dict({"rules": [rule]})
    return str(raised.value).partition("hint: ")[2]


@pytest.mark.parametrize("action", ["trim", "strip", "crop", "truncate"])
def test_action_hint_suggests_no_drop_for_a_text_edit(action):
    hint = get_hint(action=action)
    assert "text" in hint
    assert "drop" not in hint


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("LAG", "hampel"),
        ("lead", "hampel"),
        ("COUNT", "group_by"),
        ("max", "greatest(a, b)"),
        ("len", "length(a)"),
        ("tanh", "exp()"),
        ("lenght", 'did you mean "length"'),
        ("sqr", 'did you mean "sqrt"'),
    ],
)
def test_function_hint_names_the_alternative(function, expected):
    assert expected in get_hint(where=f"{function}(x) > 1")


@pytest.mark.parametrize("function", ["rand", "date_add", "contains", "cot"])
def test_function_hint_is_absent_for_an_unrelated_function(function):
    assert get_hint(where=f"{function}(x) > 1") == ""
