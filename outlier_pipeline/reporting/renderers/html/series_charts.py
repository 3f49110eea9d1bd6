"""Charts of a series with its expected band, and of the gaps and level shifts that rules found."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats
from outlier_pipeline.reporting.renderers.html.axis_scale import (
    fit_linear_scale,
    fit_robust_scale,
)
from outlier_pipeline.reporting.renderers.html.canvas import (
    CHANGED_COLOR,
    FLAGGED_COLOR,
    FOREGROUND_COLOR,
    GAP_COLOR,
    PASSED_COLOR,
    SHIFT_COLOR,
    Canvas,
    compute_left_margin,
    get_bottom_margin,
)
from outlier_pipeline.reporting.renderers.html.chart import Chart, get_marker_rows, list_captions
from outlier_pipeline.reporting.renderers.html.series_data import Spike
from outlier_pipeline.reporting.renderers.html.step_data import StepDigest
from outlier_pipeline.reporting.renderers.html.tables import MAX_DISPLAYED_GROUPS, format_group_name

_TIME_BUCKETS = 300
_MIN_SAMPLED_ROWS = 150


def has_dense_sample(digest: StepDigest) -> bool:
    """Whether the sample, which all groups share, shows the shape of the top group's series."""
    if digest.passed_sample.weight <= 1 or not digest.group_counts:
        return True
    rows = _filter_group(digest.passed_sample.frame, digest.group_counts.frame["group"][0])
    return rows.height >= _MIN_SAMPLED_ROWS


def draw_time_series(digest: StepDigest, all_digests: Sequence[StepDigest]) -> Chart:
    """Draw the group with the most flags. `all_digests` supply its gaps and level shifts."""
    title, group = f"{digest.columns[0][0]} by {digest.order_column[0]}", None
    if digest.group_counts:
        group = digest.group_counts.frame["group"][0]
        title += f", in {format_group_name(group)}"
    passed, flagged = digest.passed_sample.frame, get_marker_rows(digest)
    frames = passed.with_columns(flagged=False), flagged.with_columns(flagged=True)
    rows = pl.concat(frames, how="diagonal")
    rows = _filter_group(rows, group).sort("time", "row")
    return _draw_rows(title, rows, digest, group, all_digests)


def draw_spike(digest: StepDigest, spike: Spike, all_digests: Sequence[StepDigest]) -> Chart:
    name = digest.columns[0][0]
    noun = "shift" if digest.chart_kind == "shifts" else "spike"
    title = f"The largest {noun} of {name}" if spike.rank else f"The first flag of {name}"
    title += f", in {format_group_name(spike.group)}" if digest.group_counts else ""
    return _draw_rows(title, spike.neighbors, digest, spike.group, all_digests, spike)


def _filter_group(rows: pl.DataFrame, group: str | None) -> pl.DataFrame:
    return rows.filter(pl.col("group").eq_missing(group)) if "group" in rows else rows


def _find_events(
    digest: StepDigest, group: str | None, all_digests: Sequence[StepDigest]
) -> tuple[Floats, Floats]:
    """Return the (start, end) of each gap, and the time of each shift, in one series."""
    gaps, shifts = [np.empty((0, 2))], [np.empty(0)]
    for other in all_digests:
        if (other.order_column[0], other.group_by) != (digest.order_column[0], digest.group_by):
            continue
        if other.chart_kind == "gaps":
            rows = _filter_group(get_marker_rows(other), group)
            gaps.append(rows.select("gap_start", "time").to_numpy())
        elif other.chart_kind == "shifts" and other.columns[0][0] == digest.columns[0][0]:
            shifts.append(_filter_group(get_marker_rows(other), group)["time"].to_numpy())
    return np.concatenate(gaps), np.concatenate(shifts)


def _draw_rows(
    title: str,
    rows: pl.DataFrame,
    digest: StepDigest,
    group: str | None,
    all_digests: Sequence[StepDigest],
    spike: Spike | None = None,
) -> Chart:
    """Draw `rows`, which are sorted by time: the overview or, with `spike`, its detail view."""
    times, values, new_values = (rows[name].to_numpy() for name in ("time", "0", "new"))
    is_flagged = rows["flagged"].to_numpy() & (digest.chart_kind != "shifts")
    is_changed = is_flagged & (new_values != values) & ~np.isnan(new_values)
    band = rows.select("lower", "upper").to_numpy() if "lower" in rows else None
    bounds = [bound for bound in spike.bounds if not np.isnan(bound)] if spike else []
    if band is not None and len(finite := band[np.isfinite(band)]):
        bounds = np.quantile(finite, [0.01, 0.99], method="nearest").tolist()
    extremes = np.append(values[is_flagged], new_values[is_changed])
    x_scale = fit_linear_scale(times, digest.order_column[1])
    y_scale = fit_robust_scale(values[~is_flagged], extremes, digest.columns[0][1], bounds)
    to_x, to_y = x_scale.to_axis_coordinates, y_scale.to_axis_coordinates
    canvas = Canvas(left=48, bottom=get_bottom_margin(x_scale.column_type))
    x, y = to_x(times), to_y(values)

    gaps, shifts = _find_events(digest, group, all_digests)
    gaps = to_x(gaps[(gaps[:, 1] > x_scale.minimum) & (gaps[:, 0] < x_scale.maximum)])
    shifts = to_x(shifts[(shifts >= x_scale.minimum) & (shifts <= x_scale.maximum)])
    breaks = gaps.mean(axis=1)
    if band is not None:
        band_x, low, high = _reduce_to_envelope(x, to_y(band[:, 0]), to_y(band[:, 1]), breaks)
        canvas.axes.fill_between(band_x, low, high, color=PASSED_COLOR, alpha=0.25, linewidth=0)
    elif spike:
        center = x[rows["row"].to_numpy() == spike.row_index][0]
        canvas.axes.hlines(
            to_y(bounds), center - 0.09, center + 0.09, FOREGROUND_COLOR, "--", lw=0.9
        )
    passed_y = np.where(is_flagged, np.nan, y)
    line_x, low, high = _reduce_to_envelope(x, passed_y, passed_y, breaks)
    line = np.repeat(line_x, 2), np.column_stack([low, high]).ravel()
    canvas.axes.plot(*line, ".-" if spike else "-", color=PASSED_COLOR, lw=0.9, markersize=3)
    _draw_spans(canvas, gaps, -1, 2, alpha=0.3)
    canvas.axes.vlines(np.unique(shifts.round(3)), -1, 2, SHIFT_COLOR, linewidth=1.2)
    canvas.draw_points(x[is_flagged], y[is_flagged], FLAGGED_COLOR)
    canvas.draw_points(x[is_changed], to_y(new_values[is_changed]), CHANGED_COLOR)
    canvas.set_axis_scale("x", x_scale)
    canvas.set_axis_scale("y", y_scale)
    legend = {
        "passed": True,
        "band": band is not None,
        "flagged": is_flagged.any(),
        "changed": is_changed.any(),
        "bounds": band is None and bounds,
        "shift": len(shifts),
        "gap": len(gaps),
    }
    captions = list_captions(None if spike else digest, x_scale, y_scale)
    return Chart(title, canvas.to_data_url(), [key for key in legend if legend[key]], captions)


def _reduce_to_envelope(x: Floats, low: Floats, high: Floats, breaks: Floats) -> list[Floats]:
    """Keep the extremes of each time bucket of a long series, and insert NaN at `breaks`."""
    if len(x) > 2 * _TIME_BUCKETS:
        starts = np.unique((x * _TIME_BUCKETS).astype(int), return_index=True)[1]
        x, low, high = x[starts], np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
    indices = np.unique(np.searchsorted(x, breaks))
    return [np.insert(array, indices, np.nan) for array in (x, low, high)]


def _draw_spans(canvas: Canvas, spans: Floats, bottom: float, top: float, alpha: float) -> None:
    """Fill each (start, end) of `spans`. The outline keeps a very short span visible."""
    extents = [(start, end - start) for start, end in np.unique(spans.round(3), axis=0)]
    canvas.axes.broken_barh(extents, (bottom, top - bottom), color=GAP_COLOR, alpha=alpha, lw=0.8)


def draw_gaps(digest: StepDigest) -> Chart:
    """Draw a timeline for each of the groups with the most gaps."""
    name, column_type = digest.columns[0]
    groups: list[str | None] = [None]
    if digest.group_counts:
        groups = digest.group_counts.frame["group"].head(MAX_DISPLAYED_GROUPS).to_list()
    labels = [format_group_name(group) for group in groups] if digest.group_counts else [name]
    extremes = np.array([digest.range_before.minimum, digest.range_before.maximum])
    scale = fit_linear_scale(extremes, column_type)
    canvas = Canvas(max(compute_left_margin(labels), 36), get_bottom_margin(column_type))
    markers = get_marker_rows(digest)
    for line, group in enumerate(groups):
        gaps = _filter_group(markers, group).select("gap_start", "time").to_numpy()
        passed = _filter_group(digest.passed_sample.frame, group)["time"].to_numpy()
        # A sample does not show where a group starts and ends.
        passed = extremes if digest.passed_sample.weight > 1 else passed
        if len(x := scale.to_axis_coordinates(np.append(passed, gaps))):
            canvas.axes.hlines(line, x.min(), x.max(), PASSED_COLOR, linewidth=3, zorder=0)
        _draw_spans(canvas, scale.to_axis_coordinates(gaps), line - 0.25, line + 0.25, alpha=1)
    canvas.set_axis_scale("x", scale)
    canvas.set_axis_labels("y", labels)
    legend = ["passed", *["gap"] * bool(markers.height)]
    return Chart(f"Gaps in {name}", canvas.to_data_url(), legend, list_captions(digest, scale))
