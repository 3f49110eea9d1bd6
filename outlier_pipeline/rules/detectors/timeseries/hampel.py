import numpy as np
import polars as pl
from pydantic import Field

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.core.options import NonNegativeAmount, PositiveNumber
from outlier_pipeline.core.parallel import map_blocks
from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags
from outlier_pipeline.rules.detectors.timeseries.ordering import OrderedSeries
from outlier_pipeline.rules.detectors.timeseries.sizes import (
    MIN_WINDOW_VALUES,
    WindowField,
    check_duration_has_times,
    parse_window_size,
)
from outlier_pipeline.rules.detectors.timeseries.windows import medians
from outlier_pipeline.rules.detectors.timeseries.windows.centered import CenteredWindows
from outlier_pipeline.rules.detectors.univariate.fences import (
    build_masked_text,
    build_spread_notes,
    compute_rounding_tolerance,
    round_within_tolerance,
)
from outlier_pipeline.rules.statistics import spread
from outlier_pipeline.rules.statistics.grouped import GroupedValues

_SPARSE_WINDOW_CAUSE = f"fewer than {MIN_WINDOW_VALUES} values in their window; widen window"
_COARSE_TIME_NOTE = (
    "Each window holds just the rows of one time, since order_by moves in longer steps; "
    "give it the time of day too, or count the window in rows."
)


class Hampel(Detector):
    """Flags spikes: values far from the median of a window centered on them.

    It follows a sustained shift, so a run of bad values that fills half a window is not flagged.
    """

    names = ("hampel",)
    tags = DetectorTags(
        row_context="ordered_group", outputs=frozenset({"bounds", "score", "local_median"})
    )

    window: WindowField = Field(
        parse_window_size(11), description="Its whole width: rows, or a duration such as 2h."
    )
    threshold: PositiveNumber = Field(3.5, description="Multiples of MAD / 0.6745 from the median.")
    min_spread: NonNegativeAmount | None = Field(
        None, description="The minimum MAD: a number, or a percentage of the median."
    )

    def check_order_by(self, order_by: str | None) -> None:
        check_duration_has_times("window", self.window, order_by)

    @np.errstate(over="ignore", invalid="ignore")
    def fit(self, sample: Sample) -> Fit:
        """Fit only the minimum MAD, since a window's few values are often close by chance."""
        series = OrderedSeries(sample)
        windows, min_mads = CenteredWindows(series, self.window), np.zeros(len(series.sizes))
        is_constant = is_binary = np.zeros(len(min_mads), dtype=bool)
        if self.min_spread is None:
            values = GroupedValues(series.values, series.sizes)
            min_mads = _compute_median_mads(series, windows)
            is_binary = spread.find_binary_groups(values)
            if (is_constant := min_mads == 0).any():
                min_mads[is_constant] = spread.compute_fallback_mad(
                    values.filter_groups(is_constant)
                )
        notes = build_spread_notes(is_binary, is_constant, spread.ADJUSTABLE_FALLBACK_SPREAD_NOTE)
        notes = notes.fill_null(
            build_masked_text(windows.find_coarse_time_groups(), _COARSE_TIME_NOTE)
        )
        # The approximate level is the fallback median of a window that has only infinities.
        sampled_indices = series.starts[:, None] + series.sizes[:, None] * np.arange(1, 10) // 10
        level = np.median(series.values[sampled_indices], axis=1)
        stats = {"least_mad": min_mads, "level": level, "binary": is_binary, "note": notes}
        return Fit(pl.DataFrame(stats))

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        series = OrderedSeries(sample)
        windows, is_finite = CenteredWindows(series, self.window), np.isfinite(series.values)
        # An infinity counts toward a window's size, but is excluded from its median.
        finite_counts = None if is_finite.all() else np.append(0, np.cumsum(is_finite))
        rolling = _create_rolling_medians(
            windows, series.values if finite_counts is None else series.values[is_finite]
        )
        min_mads, levels, binary_groups = fit["least_mad"], fit["level"], fit["binary"]
        if self.min_spread is not None:
            min_mads = spread.resolve_min_spread(self.min_spread, np.zeros_like(min_mads))
        all_scores = np.full(sample.row_count, np.nan) if score_all else None
        all_bounds = np.full((sample.row_count, 2), np.nan) if sample.needs_all_bounds else None
        radius_per_mad = self.threshold / spread.MAD_PER_SIGMA

        @np.errstate(all="ignore")
        def detect_block(block: slice) -> tuple[Indices, Indices, Floats]:
            values, (starts, ends) = series.values[block], windows.compute_bounds(block)
            if finite_counts is not None:
                starts, ends = finite_counts[starts], finite_counts[ends]
            is_sparse = (ends - starts < MIN_WINDOW_VALUES) & is_finite[block]
            is_candidate = ~is_sparse
            if all_scores is None and all_bounds is None:
                radii = radius_per_mad * series.broadcast_to_rows(min_mads, block)
                is_candidate &= (
                    rolling.find_candidates(values, radii, starts, ends) | ~is_finite[block]
                )
            offsets = np.flatnonzero(is_candidate)
            values, indices = values[offsets], offsets + block.start
            median, mad = rolling.compute_medians_and_mads(starts[offsets], ends[offsets])
            median = np.where(np.isnan(median), series.broadcast_to_rows(levels, indices), median)
            if self.min_spread is None:
                mad = np.fmax(mad, series.broadcast_to_rows(min_mads, indices))
            else:
                mad = np.fmax(mad, spread.resolve_min_spread(self.min_spread, median))
            scores = np.where(values == median, 0, (values - median) * spread.MAD_PER_SIGMA / mad)
            scores = np.where(np.isinf(values), values, scores)
            if all_scores is not None:
                all_scores[indices] = scores

            lower, upper = median - radius_per_mad * mad, median + radius_per_mad * mad
            is_binary = series.broadcast_to_rows(binary_groups, indices)
            lower = np.where(is_binary, np.minimum(lower, 0), lower)
            upper = np.where(is_binary, np.maximum(upper, 1), upper)
            if all_bounds is not None:
                all_bounds[indices, 0], all_bounds[indices, 1] = lower, upper
            tolerance = compute_rounding_tolerance(np.abs(median) + mad, self.threshold)
            outliers = np.flatnonzero(
                (values < lower - tolerance) | (values > upper + tolerance) | np.isinf(values)
            )
            bounds = (
                round_within_tolerance(bound[outliers], tolerance[outliers])
                for bound in (lower, upper)
            )
            details = np.array([*bounds, scores[outliers], median[outliers]])
            return indices[outliers], np.flatnonzero(is_sparse) + block.start, details

        blocks = map_blocks(detect_block, sample.row_count)
        flagged, sparse_indices, details = (np.hstack(part) for part in zip(*blocks, strict=True))
        lower, upper, score, expected = details
        sparse_rows = np.sort(series.to_input_rows(sparse_indices))
        detections = Detections(
            flagged,
            lower=lower,
            upper=upper,
            score=score,
            note=fit.stats["note"].gather(series.find_groups(flagged)),
            expected=expected,
            all_scores=all_scores,
            all_bounds=all_bounds,
            unjudged_rows={_SPARSE_WINDOW_CAUSE: sparse_rows} if len(sparse_rows) else {},
        )
        return series.restore_detections(detections)


def _create_rolling_medians(windows: CenteredWindows, values: Floats) -> medians.RollingMedians:
    is_large = windows.estimate_cell_count() >= medians.MIN_CELLS_TO_COMPILE
    return (medians.CompiledRollingMedians if is_large else medians.RollingMedians)(values)


def _compute_median_mads(series: OrderedSeries, windows: CenteredWindows) -> Floats:
    """Per group, return the median of its nonzero window MADs, or 0 if it has none."""
    rolling, mads = _create_rolling_medians(windows, series.values), np.empty(len(series.values))

    def compute_block(block: slice) -> None:
        starts, ends = windows.compute_bounds(block)
        median, mad = rolling.compute_medians_and_mads(starts, ends)
        is_valid = (mad > spread.compute_noise_floor(median)) & (ends - starts >= MIN_WINDOW_VALUES)
        mads[block] = np.where(is_valid, mad, 0)

    map_blocks(compute_block, len(mads))
    if len(series.sizes) > 1:
        grouped = GroupedValues(mads, series.sizes)
        return grouped.compute_quantile(0.5, skip_count=grouped.count_matches(mads == 0))
    # For a single series, partitioning is faster than the sort that groups require.
    rank, is_between = divmod(len(mads) + np.count_nonzero(mads == 0) - 1, 2)
    mads.partition(rank)
    low = mads[rank]
    high = mads[rank + 1 :].min() if is_between and rank + 1 < len(mads) else low
    return np.array([low + (high / 2 - low / 2)])
