import numpy as np
import pytest

from outlier_pipeline.core.column import ColumnType
from outlier_pipeline.reporting.renderers.html.axis_scale import (
    fit_robust_scale,
    format_axis_number,
)

INLIERS = np.linspace(0, 100, 1000)


def test_robust_scale_keeps_extremes_ordered_in_margin():
    extremes = [-np.inf, 500, 1e9, np.inf]
    below, start, end, near, billion, infinity = fit_robust_scale(
        INLIERS, extremes, ColumnType("number")
    ).to_axis_coordinates([-np.inf, 0, 100, *extremes[1:]])
    assert below < 0 < start < 0.1
    assert 0.9 < end < 1 < near
    assert near + 0.05 < billion < infinity - 0.05


def test_robust_scale_is_logarithmic_despite_one_zero():
    prices = np.append(np.geomspace(1, 10_000, 999), 0)
    one, ten, hundred = fit_robust_scale(prices, [], ColumnType("number")).to_axis_coordinates(
        [1, 10, 100]
    )
    assert hundred - ten == pytest.approx(ten - one)


def test_format_label_distinguishes_close_large_bounds():
    scale = fit_robust_scale(1e9 + INLIERS, [], ColumnType("number"))
    assert [scale.format_label(1e9 + n) for n in (-3, 97)] == ["999,999,997", "1,000,000,097"]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1048.36, "1,048"),
        (-2.5e6, "−2.5M"),
        (1e9, "1B"),
        (1e20, "1e+20"),
        (-0.0, "0"),
        (0.25, "0.25"),
    ],
)
def test_format_axis_number_is_compact(value, text):
    assert format_axis_number(value) == text
