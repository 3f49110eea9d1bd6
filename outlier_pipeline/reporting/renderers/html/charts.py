"""Selects, draws and captions the charts of a step."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from outlier_pipeline.core.column import ColumnType, Floats
from outlier_pipeline.reporting.renderers.html.axis_scale import (
    fit_robust_scale,
)
from outlier_pipeline.reporting.renderers.html.canvas import (
    AXIS_NAMES,
    CHANGED_COLOR,
    FLAGGED_COLOR,
    FOREGROUND_COLOR,
    MAX_LABEL_WIDTH,
    PASSED_COLOR,
    Canvas,
    compute_left_margin,
    get_bottom_margin,
)
from outlier_pipeline.reporting.renderers.html.chart import Chart, get_marker_rows, list_captions
from outlier_pipeline.reporting.renderers.html.histograms import HistogramPanel, draw_panels
from outlier_pipeline.reporting.renderers.html.series_charts import (
    draw_gaps,
    draw_spike,
    draw_time_series,
    has_dense_sample,
)
from outlier_pipeline.reporting.renderers.html.step_data import StepDigest
from outlier_pipeline.reporting.renderers.html.tables import MAX_DISPLAYED_GROUPS, format_group_name
from outlier_pipeline.reporting.schema import StepEntry

_MAX_POINTS = 1_200
_MAX_CONNECTED_POINTS = 50
_MAX_CATEGORIES = 7
_LEGEND = ("passed", "flagged")
_BOUNDS_LEGEND = (*_LEGEND, "bounds")


def iter_chart_builders(
    step: StepEntry, digest: StepDigest, all_digests: Sequence[StepDigest]
) -> Iterator[Callable[[], Chart]]:
    """Yield one function per chart of the summary entry `step`, the most informative first."""
    row_count = digest.passed_sample.total_count + digest.flagged_sample.total_count
    if digest.chart_kind == "points" and row_count:
        yield partial(_draw_scatter, digest)
    value_range = digest.range_before + digest.range_after
    if digest.chart_kind in ("points", "rows") or np.isnan(value_range.minimum):
        return
    match digest.chart_kind:
        case "gaps":
            yield partial(draw_gaps, digest)
        case "cells" if digest.flagged_sample.total_count:
            yield partial(_draw_observed_against_expected, digest)
        case "series" | "shifts":
            if has_dense_sample(digest):
                yield partial(draw_time_series, digest, all_digests)
            if digest.spike:
                yield partial(draw_spike, digest, digest.spike, all_digests)
        case "values":
            yield partial(_draw_distribution, step, digest)
    if "transformed" in step:
        yield partial(_draw_transformed, step, digest)
    if digest.group_counts:
        groups = digest.group_counts.frame.head(MAX_DISPLAYED_GROUPS)
        groups = groups.filter(pl.col("lower").is_not_null() | pl.col("upper").is_not_null())
        if groups.height:
            yield partial(_draw_group_bounds, digest, groups)


def _parse_bound(bound: float | str) -> float:
    """Return `bound` as a number. The summary gives a date bound as ISO 8601 text."""
    if not isinstance(bound, str):
        return bound
    # Python's datetime holds only the years 1 to 9999.
    text_format = "%Y-%m-%d"
    if "T" in bound:
        text_format += "T%H:%M:%S%.f" + ("%:z" if bound[-6] in "+-" else "")
    return float(pl.Series([bound]).str.to_datetime(text_format, time_unit="us").to_physical()[0])


def _draw_distribution(step: StepEntry, digest: StepDigest) -> Chart:
    name, column_type = digest.columns[0]
    sides = [] if "groups" in step else [step["lower"], step["upper"]]
    bounds = [_parse_bound(bound) for bound in sides if bound is not None]
    markers, extremes = get_marker_rows(digest), digest.range_before
    panels = [HistogramPanel.from_digest("Before", digest, "0", markers, FLAGGED_COLOR)]
    keys = ["passed", *["flagged"] * bool(len(panels[0].marker_values))]
    if step["action"] != "keep" and digest.flagged_sample.total_count and "transformed" not in step:
        panels.append(HistogramPanel.from_digest("After", digest, "new", markers, CHANGED_COLOR))
        extremes += digest.range_after
        keys += ["changed"] * bool(len(panels[1].marker_values))
        title = f"{name}, before and after"
    elif "transformed" in step:
        title = f"{name}, before {step['action']}"
    else:
        title = f"{name}, the same before and after"
    others = [extremes.minimum, extremes.maximum, *panels[0].marker_values]
    scale = fit_robust_scale(digest.passed_sample["0"], others, column_type, bounds)
    captions = list_captions(digest, scale)
    if "groups" in step:
        captions.insert(0, "All groups together.")
    keys += ["bounds"] * bool(bounds)
    return Chart(title, draw_panels(panels, scale, bounds), keys, captions)


def _draw_transformed(step: StepEntry, digest: StepDigest) -> Chart:
    markers = get_marker_rows(digest)
    panel = HistogramPanel.from_digest("After", digest, "new", markers, FLAGGED_COLOR)
    others = [digest.range_after.minimum, digest.range_after.maximum]
    scale = fit_robust_scale(digest.passed_sample["new"], others, ColumnType("number"))
    title = f"{digest.columns[0][0]}, after {step['action']}"
    keys = ["passed", *["flagged"] * bool(digest.flagged_sample.total_count)]
    return Chart(title, draw_panels([panel], scale, []), keys, list_captions(digest, scale))


def _draw_group_bounds(digest: StepDigest, groups: pl.DataFrame) -> Chart:
    name, column_type = digest.columns[0]
    lines = groups.select("group").with_row_index("line")
    passed, flagged = (
        rows.join(lines, on="group", nulls_equal=True, maintain_order="left")
        for rows in (digest.passed_sample.frame, get_marker_rows(digest))
    )
    lower, upper, minima, maxima = groups.select("lower", "upper", "min", "max").to_numpy().T
    bounds, extremes = np.append(lower, upper), np.append(minima, maxima)
    scale = fit_robust_scale(np.append(bounds, extremes), passed["0"].to_numpy(), column_type)
    to_x, y = scale.to_axis_coordinates, np.arange(float(groups.height))
    names = [format_group_name(group) for group in groups["group"]]
    canvas = Canvas(compute_left_margin(names), get_bottom_margin(column_type))
    starts = np.nan_to_num(to_x(lower), nan=scale.limits[0])
    ends = np.nan_to_num(to_x(upper), nan=scale.limits[1])
    canvas.axes.hlines(y, starts, ends, color=PASSED_COLOR, alpha=0.3, linewidth=12)
    canvas.axes.plot(to_x(bounds), np.tile(y, 2), "|", color=FOREGROUND_COLOR, ms=14, mew=0.9)
    values, passed_y = passed.head(_MAX_POINTS).select("0", "line").to_numpy().T
    canvas.draw_points(to_x(values), passed_y, PASSED_COLOR, is_background=True)
    flagged_x = to_x(np.append(flagged["0"].to_numpy(), extremes))
    canvas.draw_points(flagged_x, np.concatenate([flagged["line"].to_numpy(), y, y]), FLAGGED_COLOR)
    canvas.set_axis_scale("x", scale)
    canvas.set_axis_labels("y", names)
    title = f"{name} in the groups most affected"
    return Chart(title, canvas.to_data_url(), _BOUNDS_LEGEND, list_captions(digest, scale))


def _draw_observed_against_expected(digest: StepDigest) -> Chart:
    """Both axes have one scale, so the diagonal is where a cell equals its expected value."""
    name, column_type = digest.columns[0]
    observed, expected, new = get_marker_rows(digest).select("0", "expected", "new").to_numpy().T
    scale = fit_robust_scale(digest.passed_sample["0"], np.append(observed, expected), column_type)
    canvas, x, y = Canvas(48, 20), *map(scale.to_axis_coordinates, (expected, observed))
    canvas.axes.plot(scale.limits, scale.limits, "--", color=FOREGROUND_COLOR, linewidth=0.9)
    is_changed = (new != observed) & ~np.isnan(new)
    if len(x) <= _MAX_CONNECTED_POINTS:
        canvas.axes.vlines(x, x, y, FLAGGED_COLOR, alpha=0.4, linewidth=0.8)
    canvas.draw_points(x, y, FLAGGED_COLOR)
    canvas.draw_points(x[is_changed], scale.to_axis_coordinates(new[is_changed]), CHANGED_COLOR)
    for side in AXIS_NAMES:
        canvas.set_axis_scale(side, scale)
    keys = ["flagged", *["changed"] * bool(is_changed.any()), "expected"]
    captions = list_captions(None, scale, is_truncated=digest.flagged_sample.weight > 1)
    title = f"{name}, observed (y) against expected (x)"
    return Chart(title, canvas.to_data_url(), keys, captions)


def _draw_scatter(digest: StepDigest) -> Chart:
    top_columns: list[int] = np.argsort(-digest.contribution_counts, kind="stable")[:2].tolist()
    passed, flagged = digest.passed_sample.frame.head(_MAX_POINTS), get_marker_rows(digest)
    rows = pl.concat([passed, flagged]).with_columns(pl.col("row") + 1.0)
    sides = [(str(index), *digest.columns[index]) for index in top_columns]
    sides = [("row", "row", ColumnType("number"))] * (2 - len(sides)) + sides
    left = {"text": MAX_LABEL_WIDTH, "date": 60}.get(sides[1][2].kind, 48)
    canvas, split = Canvas(left, get_bottom_margin(sides[0][2])), passed.height
    coordinates, scales = {}, []
    for side, (key, _, column_type) in zip(AXIS_NAMES, sides, strict=True):
        if column_type.kind == "text":
            names, coordinates[side] = _encode_categories(rows[key], rows["row"].to_numpy())
            canvas.set_axis_labels(side, names)
        else:
            values = rows[key].to_numpy()
            scales.append(scale := fit_robust_scale(values[:split], values[split:], column_type))
            canvas.set_axis_scale(side, scale)
            coordinates[side] = scale.to_axis_coordinates(values)
    x, y = coordinates.values()
    canvas.draw_points(x[:split], y[:split], PASSED_COLOR, is_background=True)
    canvas.draw_points(x[split:], y[split:], FLAGGED_COLOR)
    is_truncated = digest.passed_sample.total_count > split
    captions = list_captions(digest, *scales, is_truncated=is_truncated)
    if len(digest.columns) > 2 and digest.flagged_sample.total_count:
        captions.insert(0, f"The two top contributors of {len(digest.columns):,} columns.")
    title = f"{sides[1][1]} (y) against {sides[0][1]} (x)"
    return Chart(title, canvas.to_data_url(), _LEGEND, captions)


def _encode_categories(cells: pl.Series, rows: Floats) -> tuple[list[str], Floats]:
    """Return the most frequent categories of `cells`, and each row's jittered coordinate."""
    counts = cells.alias("word").value_counts().sort("count", "word", descending=[True, False])
    names = counts["word"].head(_MAX_CATEGORIES).to_list()
    codes = cells.replace_strict(names, range(len(names)), default=len(names)).to_numpy()
    others = ["(others)"] * (counts.height > len(names))
    jitter = (rows * 2**0.5 % 1 - 0.5) * 0.6
    return [format_group_name(name) for name in names] + others, codes + jitter
