from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.rules.detectors.base import Fit, Sample
from outlier_pipeline.rules.detectors.univariate.fences import (
    FenceDetector,
    build_spread_notes,
    compute_rounding_tolerance,
    group_sample_values,
)
from outlier_pipeline.rules.statistics import spread
from outlier_pipeline.rules.statistics.grouped import GroupedValues
from outlier_pipeline.rules.statistics.search_keys import build_group_sort_keys

_MAX_DEVIATION = 1e140


class Gesd(FenceDetector):
    """Flags up to `max_outliers` values by Rosner's generalized extreme Studentized deviate test.

    `alpha` is the significance level, and fewer than half of a group are tested. The bounds are the
    range of the retained values or, in a lock, the limits beyond which the test would reject one
    more value. It assumes that the retained values are Gaussian.

    Reference: Rosner (1983), Percentage points for a generalized ESD many-outlier procedure.
    """

    names = ("gesd",)
    tags = replace(FenceDetector.tags, outputs=FenceDetector.tags.outputs | {"score"})

    alpha: float = Field(0.05, gt=0, lt=1, description="The significance level per group.")
    max_outliers: int = Field(
        10, ge=1, le=1_000_000, description="The maximum outlier count, under half of a group."
    )

    @np.errstate(all="ignore")
    def fit(self, sample: Sample) -> Fit:
        values = group_sample_values(sample)
        noise_floor = spread.compute_noise_floor(values.median)
        binary_mask = spread.find_binary_groups(values)
        step_counts = np.minimum(self.max_outliers, (values.sizes - 1) // 2)
        trimmed = _TrimmedMoments(values, step_counts)
        all_groups = np.arange(len(step_counts))
        below, above = np.zeros_like(step_counts), np.zeros_like(step_counts)
        low_outliers, high_outliers = below.copy(), above.copy()
        step_results = []
        for step in range(step_counts.max()):
            active = np.flatnonzero(step_counts > step)
            mean, std = trimmed.compute_mean_std(active, below[active], above[active])
            first = values.starts[active] + below[active]
            last = values.starts[active] + values.sizes[active] - 1 - above[active]
            is_high = trimmed.deviations[last] - mean >= mean - trimmed.deviations[first]
            extreme = np.where(is_high, last, first)
            statistic = np.abs(trimmed.deviations[extreme] - mean) / std
            above[active] += is_high
            below[active] += ~is_high
            varies = values.sorted_values[last] - values.sorted_values[first] > noise_floor[active]
            is_significant = statistic > self._compute_critical_values(values.sizes[active] - step)
            rejecting = active[varies & ~binary_mask[active] & is_significant]
            low_outliers[rejecting], high_outliers[rejecting] = below[rejecting], above[rejecting]
            step_results.append((active, values.sorted_values[extreme], statistic))

        lower, upper = _get_retained_range(values, low_outliers, high_outliers)
        zero_spread_mask = ~binary_mask & (upper - lower <= noise_floor)
        fallback_radius = np.zeros(len(step_counts))
        if zero_spread_mask.any():
            zero_spread_values = values.filter_groups(zero_spread_mask)
            radius = self._compute_fallback_radius(zero_spread_values)
            fallback_radius[zero_spread_mask] = radius
            outlier_counts = _count_outside_radius(zero_spread_values, radius)
            low_outliers[zero_spread_mask], high_outliers[zero_spread_mask] = outlier_counts
            lower, upper = _get_retained_range(values, low_outliers, high_outliers)
        mean, std = trimmed.compute_mean_std(all_groups, low_outliers, high_outliers)
        mean, std = values.median + mean * trimmed.scale, std * trimmed.scale
        retained_counts = values.sizes - low_outliers - high_outliers
        center = np.where(zero_spread_mask, values.median, mean)
        radius = std * self._compute_t_limit(retained_counts)
        radius = np.where(zero_spread_mask, fallback_radius, radius)
        locked_lower, locked_upper = _compute_locked_bounds(
            values, low_outliers, high_outliers, center, radius
        )
        groups, extremes, statistics = map(np.concatenate, zip(*step_results, strict=True))
        removed = (extremes < lower[groups]) | (extremes > upper[groups])
        stats = {
            "lower": np.where(binary_mask, 0, lower),
            "upper": np.where(binary_mask, 1, upper),
            "slack": compute_rounding_tolerance(np.maximum(np.abs(lower), np.abs(upper))),
            "locked_lower": np.where(binary_mask, 0, locked_lower),
            "locked_upper": np.where(binary_mask, 1, locked_upper),
            "mean": mean,
            "std": std,
            "outliers": _format_group_numbers(extremes[removed], groups[removed], len(step_counts)),
            "statistics": _format_group_numbers(
                statistics[removed], groups[removed], len(step_counts)
            ),
            "note": build_spread_notes(binary_mask, zero_spread_mask, spread.FALLBACK_SPREAD_NOTE),
        }
        return Fit(pl.DataFrame(stats))

    def _compute_fallback_radius(self, values: GroupedValues) -> Floats:
        """Use a fallback sigma, since with zero variance the test rejects any other value."""
        sigma = spread.compute_fallback_mad(values) / spread.MAD_PER_SIGMA
        return self._compute_critical_values(values.sizes) * sigma

    def _compute_t_limit(self, counts: Indices) -> Floats:
        """Return the distance at which one more value reaches the critical value for `counts + 1`.

        The distance is from the mean of `counts` values, in their standard deviations.
        """
        from scipy.special import stdtrit

        count, indices = np.unique(counts, return_inverse=True)
        t = -stdtrit(count - 1, self.alpha / (2 * (count + 1)))
        limit: Floats = t * np.sqrt(1 + 1 / count)
        return limit[indices]

    def _compute_critical_values(self, counts: Indices) -> Floats:
        from scipy.special import stdtrit

        count, indices = np.unique(counts, return_inverse=True)
        t = stdtrit(count - 2, self.alpha / (2 * count))
        critical: Floats = (count - 1) / np.sqrt(((count - 2) / t**2 + 1) * count)
        return critical[indices]

    @np.errstate(all="ignore")
    def compute_scores(self, fit: Fit, sample: Sample, rows: Indices | slice) -> Floats:
        """Return R for a removed value, and for any other its z-score among the retained values."""
        x = sample.values[rows]
        deviations = np.abs(x - sample.broadcast_to_rows(fit["mean"], rows))
        std = sample.broadcast_to_rows(fit["std"], rows)
        scores = np.where(deviations > 0, deviations / std, 0)
        outliers = _parse_group_numbers(fit.stats["outliers"])
        statistics = _parse_group_numbers(fit.stats["statistics"])
        if len(outliers) == len(statistics) > 0:
            keys, first_indices = np.unique(outliers, return_index=True)
            groups = 0 if sample.group_indices is None else sample.group_indices[rows]
            query_keys = build_group_sort_keys(groups, x)
            indices = np.minimum(np.searchsorted(keys, query_keys), len(keys) - 1)
            is_removed = keys[indices] == query_keys
            scores = np.where(is_removed, statistics.imag[first_indices[indices]], scores)
        return scores


def _get_retained_range(
    values: GroupedValues, below: Indices, above: Indices
) -> tuple[Floats, Floats]:
    last = values.starts + values.sizes - 1
    return values.sorted_values[values.starts + below], values.sorted_values[last - above]


def _count_outside_radius(values: GroupedValues, radius: Floats) -> tuple[Indices, Indices]:
    """Count each group's values more than `radius` below the median, and above it."""
    deviations = values.sorted_values - values.broadcast_to_values(values.median)
    limit = values.broadcast_to_values(radius)
    return values.count_matches(deviations < -limit), values.count_matches(deviations > limit)


def _compute_locked_bounds(
    values: GroupedValues, below: Indices, above: Indices, center: Floats, radius: Floats
) -> tuple[Floats, Floats]:
    """Return `center` ± `radius`, adjusted to reproduce the test's flags on the training values."""
    minimum, maximum = _get_retained_range(values, below, above)
    lower, upper = np.fmin(center - radius, minimum), np.fmax(center + radius, maximum)
    # The nearest removed value on each side that has one.
    low, high = _get_retained_range(values, np.maximum(below - 1, 0), np.maximum(above - 1, 0))
    return (
        np.where((below > 0) & (lower <= low), low / 2 + minimum / 2, lower),
        np.where((above > 0) & (upper >= high), high / 2 + maximum / 2, upper),
    )


class _TrimmedMoments:
    """The mean and standard deviation of each group without its most extreme values.

    The sums accumulate outward from the median, because subtracting 1e40 from a sum causes
    catastrophic cancellation.
    """

    def __init__(self, values: GroupedValues, step_counts: Indices) -> None:
        self.values = values
        first, last = values.starts + step_counts, values.starts + values.sizes - 1 - step_counts
        span = values.sorted_values[last] / 2 - values.sorted_values[first] / 2
        span = np.where(span > 0, span, np.minimum(values.maximum / 2 - values.minimum / 2, 1))
        self.scale = np.ldexp(1.0, np.frexp(span)[1] - 1)
        self.deviations = values.sorted_values - values.broadcast_to_values(values.median)
        self.deviations /= values.broadcast_to_values(self.scale)
        self.deviations.clip(-_MAX_DEVIATION, _MAX_DEVIATION, out=self.deviations)

        # For each tail value, the sums from the untested core to that value. They are zero at the
        # core's two ends.
        self.sums = np.zeros((2, len(self.deviations)))
        core = self.deviations.copy()
        for step in range(1, step_counts.max() + 1):
            active = step_counts >= step
            for indices, inward in ((first[active] - step, 1), (last[active] + step, -1)):
                deviations, core[indices] = self.deviations[indices], 0
                terms = deviations, deviations * deviations
                self.sums[:, indices] = self.sums[:, indices + inward] + terms
        self.core = np.array([np.add.reduceat(part, values.starts) for part in (core, core * core)])

    def compute_mean_std(
        self, groups: Indices, below: Indices, above: Indices
    ) -> tuple[Floats, Floats]:
        starts, sizes = self.values.starts[groups], self.values.sizes[groups]
        first, last = starts + below, starts + sizes - 1 - above
        total, squares = self.core[:, groups] + self.sums[:, first] + self.sums[:, last]
        count = sizes - below - above
        mean = total / count
        return mean, np.sqrt(np.maximum(squares - total * mean, 0) / (count - 1))


def _format_group_numbers(numbers: Floats, groups: Indices, group_count: int) -> pl.Series:
    """Join each group's `numbers` into one text cell, which a lock stores verbatim."""
    frame = pl.DataFrame({"group": groups, "text": pl.Series(numbers).cast(pl.String)})
    joined = frame.group_by("group").agg(pl.col("text").str.join(" ")).sort("group")
    empty = pl.repeat(None, group_count, dtype=pl.String, eager=True)
    return empty.scatter(joined["group"], joined["text"])


def _parse_group_numbers(cells: pl.Series) -> NDArray[np.complex128]:
    frame = pl.DataFrame({"text": cells.cast(pl.String).str.split(" ")}).with_row_index()
    frame = frame.drop_nulls().explode("text")
    numbers = frame["text"].cast(pl.Float64, strict=False)
    return build_group_sort_keys(frame["index"].to_numpy(), numbers.to_numpy())
