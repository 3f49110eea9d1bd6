"""Histograms of a column before and after a rule, stacked on one x axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats
from outlier_pipeline.reporting.renderers.html.axis_scale import OVERFLOW_MARGIN, AxisScale
from outlier_pipeline.reporting.renderers.html.canvas import (
    FOREGROUND_COLOR,
    PASSED_COLOR,
    Canvas,
    get_bottom_margin,
)
from outlier_pipeline.reporting.renderers.html.step_data import StepDigest

_MAX_BINS = 44
_MAX_BAR_HEIGHT = 0.72
"""A fraction of the panel's height. The rest is for its label and its markers."""


@dataclass(frozen=True, eq=False)
class HistogramPanel:
    label: str
    layers: Sequence[tuple[Floats, float]]
    """The passed and the flagged values, each with its sampling weight."""
    marker_values: Floats
    """Each flagged value also gets a marker, because a bar of one row is invisible."""
    color: str

    @classmethod
    def from_digest(
        cls, label: str, digest: StepDigest, column: str, marker_rows: pl.DataFrame, color: str
    ) -> HistogramPanel:
        samples = digest.passed_sample, digest.flagged_sample
        layers = [(_drop_nans(sample[column]), sample.weight) for sample in samples]
        return cls(label, layers, _drop_nans(marker_rows[column].to_numpy()), color)


def _drop_nans(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def compute_bin_edges(scale: AxisScale, values: Floats) -> Floats:
    """Return the bin edges as axis coordinates.

    Quantized `values` get bins that are a multiple of their step, which prevents aliasing.
    """
    bin_count = int(np.clip(2 * np.sqrt(len(values)), 12, _MAX_BINS))
    inner, width = np.linspace(0, 1, bin_count + 1), scale.high - scale.low
    distinct = np.unique(values[(values >= scale.low) & (values <= scale.high)])
    if not scale.is_logarithmic and 1 < len(distinct) < min(len(values) / 4, 400):
        grid = np.quantile(np.diff(distinct), 0.25, method="lower")
        step, start = grid * np.ceil(width / bin_count / grid), distinct[0] - grid / 2
        edges = np.arange(scale.low + (start - scale.low) % step, scale.high, step)
        if len(edges) > 4:
            inner = np.concatenate([[0], scale.to_axis_coordinates(edges), [1]])
    margin = np.linspace(0, OVERFLOW_MARGIN, int(bin_count * OVERFLOW_MARGIN) + 1)
    return np.unique(np.clip(np.concatenate([-margin, inner, 1 + margin]), *scale.limits))


def draw_panels(panels: Sequence[HistogramPanel], scale: AxisScale, bounds: Sequence[float]) -> str:
    """Draw `panels` from top to bottom with a line at each of `bounds`; return a data URL."""
    canvas = Canvas(left=22, bottom=get_bottom_margin(scale.column_type))
    axes, edges = canvas.axes, compute_bin_edges(scale, panels[0].layers[0][0])
    to_x = scale.to_axis_coordinates
    heights = [
        [weight * np.histogram(to_x(values), edges)[0] for values, weight in panel.layers]
        for panel in panels
    ]
    unit = _MAX_BAR_HEIGHT / max(np.sum(heights, axis=1).max(), 1)
    for position, (panel, (passed, flagged)) in enumerate(zip(panels, heights, strict=True)):
        bottom = len(panels) - 1 - position
        base = bottom + 0.06 * len(panels)
        middle = base + passed * unit
        bands = (base, middle, PASSED_COLOR), (middle, middle + flagged * unit, panel.color)
        for low, high, color in bands:
            low, high = (np.repeat(np.broadcast_to(y, len(passed)), 2) for y in (low, high))
            axes.fill_between(np.repeat(edges, 2)[1:-1], low, high, color=color, linewidth=0)
        axes.axhline(base, color=PASSED_COLOR, linewidth=0.5)
        canvas.draw_points(to_x(panel.marker_values), (bottom + base) / 2, panel.color)
        if len(panels) > 1:
            label = axes.text(-0.03, bottom + 0.5, panel.label, ha="center", va="center")
            label.set(rotation=90, transform=axes.get_yaxis_transform())
    top, coordinates, (start, end) = len(panels), to_x(bounds), scale.limits
    axes.vlines(coordinates, 0, top * 0.985, FOREGROUND_COLOR, "--", linewidth=0.9)
    for position, (bound, x) in enumerate(zip(bounds, coordinates, strict=True)):
        # A label goes outside its bound, unless the chart ends there.
        is_lower = position == 0 and len(bounds) == 2
        is_left = x - start > 0.2 if is_lower else end - x < 0.2
        overlaps = position == 1 and x - coordinates[0] < 0.4
        offset, alignment = (-0.01, "right") if is_left else (0.01, "left")
        y = top * (0.91 if overlaps else 0.99)
        axes.text(x + offset, y, scale.format_label(bound), ha=alignment, va="top")
    canvas.set_axis_scale("x", scale)
    axes.set(ylim=(0, top))
    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)
    return canvas.to_data_url()
