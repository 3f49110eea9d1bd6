"""Base classes of the detectors that fit a lower and an upper bound per group."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
import polars as pl
from pydantic import Field

from outlier_pipeline.core.column import ColumnType, Floats, Indices, Mask, find_matching_rows
from outlier_pipeline.core.options import NonNegativeAmount, PositiveNumber
from outlier_pipeline.rules.detectors.base import Constraint, Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags
from outlier_pipeline.rules.statistics import spread
from outlier_pipeline.rules.statistics.grouped import GroupedValues

_MAX_FLOAT = np.finfo(np.float64).max
_NULL_TEXT = pl.Series([None], dtype=pl.String)


def compute_rounding_tolerance(absolute_value: Floats, threshold: float = 0) -> Floats:
    """Return the maximum rounding error of a bound computed from numbers of `absolute_value`."""
    return 4 * np.finfo(np.float64).eps * (1 + threshold) * np.abs(absolute_value)


def round_within_tolerance(bound: Floats, tolerance: Floats) -> Floats:
    """Round `bound` by at most `tolerance`, so that 9.099999999999998 becomes the exact 9.1."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(np.floor(-np.log10(tolerance)) - 2, 0, 22)
        rounded = np.rint(bound * scale) / scale + 0.0
        return np.where(np.abs(rounded - bound) <= tolerance, rounded, bound)


def build_masked_text(condition: Mask, text: str) -> pl.Series:
    """Return `text` where `condition` is true and null elsewhere, for a `cause` or `note`."""
    if not condition.any():
        return _NULL_TEXT.new_from_index(0, len(condition))
    return pl.Series([None, text], dtype=pl.String).gather(condition.astype(np.uint32))


def build_spread_notes(binary_mask: Mask, zero_spread_mask: Mask, fallback_note: str) -> pl.Series:
    """Return each group's note: binary values, else `fallback_note` for zero spread, else null."""
    notes = build_masked_text(zero_spread_mask, fallback_note)
    return notes.set(pl.Series(binary_mask), spread.BINARY_NOTE) if binary_mask.any() else notes


def group_sample_values(sample: Sample) -> GroupedValues:
    return GroupedValues.from_group_indices(sample.values, sample.group_indices, sample.group_sizes)


class FenceDetector(Detector):
    """Flags values outside fitted bounds.

    A subclass fits the statistics `lower`, `upper` and `slack` (the rounding tolerance), and any
    that its `compute_scores` reads.
    """

    tags = DetectorTags(outputs=frozenset({"bounds", "constraint"}), accepts_unfiltered_rows=True)

    def get_constraint(self, group_fit: Fit, form: ColumnType) -> Constraint:
        lower, upper = self.compute_tolerant_bounds(group_fit)
        return Constraint("bounds", float(lower[0]), float(upper[0]))

    def compute_scores(self, fit: Fit, sample: Sample, rows: Indices | slice) -> Floats | None:
        """Return the scores of `rows` of `sample`, or None if the detector has no score."""
        return None

    def compute_tolerant_bounds(self, fit: Fit) -> tuple[Floats, Floats]:
        """Return the bounds widened by the tolerance, so that a value on a bound is inside."""
        if self.is_logarithmic:
            lower, upper = fit["lower"] * (1 - fit["slack"]), fit["upper"] * (1 + fit["slack"])
        else:
            lower, upper = fit["lower"] - fit["slack"], fit["upper"] + fit["slack"]
        # Clipping keeps an infinite value outside a bound that overflowed.
        return lower.clip(-_MAX_FLOAT, _MAX_FLOAT), upper.clip(-_MAX_FLOAT, _MAX_FLOAT)

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        lower, upper = self.compute_tolerant_bounds(fit)
        group_indices = sample.group_indices

        def find_outside(block: slice) -> Mask:
            x = sample.values[block]
            groups = 0 if group_indices is None else group_indices[block].astype(np.intp)
            return np.logical_or(x < lower[groups], x > upper[groups])

        flagged = find_matching_rows(find_outside, sample.row_count)
        notes = None
        if "note" in fit.stats and fit.stats["note"].count():
            groups = np.zeros_like(flagged) if group_indices is None else group_indices[flagged]
            notes = fit.stats["note"].gather(groups)
        return Detections(
            flagged,
            lower=sample.broadcast_to_rows(fit["lower"], flagged),
            upper=sample.broadcast_to_rows(fit["upper"], flagged),
            score=self.compute_scores(fit, sample, flagged),
            note=notes,
            all_scores=self.compute_scores(fit, sample, slice(None)) if score_all else None,
        )


@dataclass(frozen=True, eq=False)
class LocationScale:
    """Per group, the central interval from `low` to `high`, and the spread."""

    low: Floats
    high: Floats
    spread: Floats
    low_multiplier: Floats | float = 1.0
    high_multiplier: Floats | float = 1.0
    """The ratio of a step to the spread on each side."""


class SpreadFenceDetector(FenceDetector):
    """Fits bounds `threshold` steps outside a central interval. The score is in steps."""

    tags = replace(FenceDetector.tags, outputs=FenceDetector.tags.outputs | {"score"})
    spread_per_mad: ClassVar[float]
    """Converts a fallback MAD to this detector's measure of spread."""
    step_per_spread: ClassVar[float] = 1.0
    fallback_note: ClassVar[str] = spread.FALLBACK_SPREAD_NOTE

    threshold: PositiveNumber

    @abstractmethod
    def estimate_location_scale(self, values: GroupedValues) -> LocationScale:
        """Return the central interval and the spread of each group of `values`."""

    def compute_min_spread(self, values: GroupedValues) -> Floats | None:
        """Return the configured minimum spread, which disables the zero-spread fallback."""
        return None

    @np.errstate(over="ignore", invalid="ignore")
    def fit(self, sample: Sample) -> Fit:
        log = self.is_logarithmic
        raw = group_sample_values(sample)
        values = GroupedValues(np.log(raw.values), raw.sizes, owns_values=True) if log else raw
        estimate = self.estimate_location_scale(values)
        absolute_value = np.maximum(np.abs(estimate.low), np.abs(estimate.high))
        zero_spread_mask = binary_mask = np.zeros(len(raw.sizes), dtype=bool)
        if (floor := self.compute_min_spread(values)) is not None:
            group_spread = np.maximum(estimate.spread, floor)
        else:
            group_spread, binary_mask = estimate.spread.copy(), spread.find_binary_groups(raw)
            zero_spread_mask = group_spread <= spread.compute_noise_floor(absolute_value, log=log)
            if zero_spread_mask.any():
                zero_spread_values = values.filter_groups(zero_spread_mask)
                fallback = spread.compute_fallback_mad(zero_spread_values, log=log)
                group_spread[zero_spread_mask] = self.spread_per_mad * fallback

        low_step = group_spread * self.step_per_spread * estimate.low_multiplier
        high_step = group_spread * self.step_per_spread * estimate.high_multiplier
        lower = estimate.low - self.threshold * low_step
        upper = estimate.high + self.threshold * high_step
        operand_size = np.maximum(absolute_value + group_spread, log)
        tolerance = compute_rounding_tolerance(operand_size, self.threshold)
        if log:
            lower, upper = np.exp(lower), np.exp(upper)
        lower = round_within_tolerance(lower, tolerance * lower if log else tolerance)
        upper = round_within_tolerance(upper, tolerance * upper if log else tolerance)
        stats = {
            "lower": np.where(binary_mask, np.minimum(lower, 0), lower),
            "upper": np.where(binary_mask, np.maximum(upper, 1), upper),
            "slack": tolerance,
            "low": estimate.low,
            "high": estimate.high,
            "low_step": low_step,
            "high_step": high_step,
            "note": build_spread_notes(binary_mask, zero_spread_mask, self.fallback_note),
        }
        return Fit(pl.DataFrame(stats))

    @np.errstate(all="ignore")
    def compute_scores(self, fit: Fit, sample: Sample, rows: Indices | slice) -> Floats:
        x = sample.values[rows]
        if self.is_logarithmic:
            x = np.log(np.maximum(x, 0))
        low, high, low_step, high_step = (
            sample.broadcast_to_rows(fit[name], rows)
            for name in ("low", "high", "low_step", "high_step")
        )
        below = np.where(x < low, (x - low) / low_step, 0.0)
        return np.where(x > high, (x - high) / high_step, below)


class ScalableFenceDetector(SpreadFenceDetector):
    """Adds the options `scale` and `min_spread`."""

    fallback_note = spread.ADJUSTABLE_FALLBACK_SPREAD_NOTE

    scale: Literal["linear", "log"] = Field("linear", description="With log, test the logarithms.")
    min_spread: NonNegativeAmount | None = Field(
        None, description="The minimum spread: a number, or a percentage of the center."
    )

    @property
    def is_logarithmic(self) -> bool:
        return self.scale == "log"

    def compute_center(self, values: GroupedValues) -> Floats:
        return values.median

    def compute_min_spread(self, values: GroupedValues) -> Floats | None:
        if self.min_spread is None:
            return None
        center = self.compute_center(values)
        return spread.resolve_min_spread(self.min_spread, center, log=self.is_logarithmic)

    def find_unsupported_rows(self, sample: Sample) -> dict[str, Mask]:
        if not self.is_logarithmic:
            return {}
        cause = "0 or less, outside the domain of scale: log; add an earlier range rule"
        return {cause: (sample.values <= 0) & (sample.values > -np.inf)}
