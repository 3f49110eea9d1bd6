"""Advice on a z-score rule whose column is skewed."""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.reporting.advice.entry import MAX_LISTED_NAMES, Advice, get_single_column
from outlier_pipeline.reporting.advice.samples import ColumnSample, merge_samples
from outlier_pipeline.rules.statistics.grouped import GroupedValues

_MIN_SAMPLE_SIZE = 30
_MAX_TAIL_RATIO = 2.0


def compute_tail_ratio(values: Floats) -> float:
    """Return (95th percentile - median) / (median - 5th percentile) of `values`.

    Unlike the third moment, it is robust to outliers.
    """
    halves = GroupedValues.from_single_group(values / 2)
    low, median, high = (float(halves.compute_quantile(q)[0]) for q in (0.05, 0.5, 0.95))
    if low == median:
        return 1.0 if high == median else math.inf
    return (high - median) / (median - low)


def is_skewed_ratio(ratio: float, count: int, limit: float) -> bool:
    """Whether `ratio` or its inverse exceeds both `limit` and the sampling error of a symmetric
    sample of `count` values.
    """
    limit = max(limit, math.exp(5.5 / math.sqrt(count)))
    return not 1 / limit <= ratio <= limit


def format_tail_ratio(ratio: float) -> str:
    side, other = ("upper", "lower") if ratio > 1 else ("lower", "upper")
    if ratio in (0, math.inf):
        return f"it has a long {side} tail and no {other} one"
    return f"its {side} tail is {max(ratio, 1 / ratio):,.1f} times as long as its {other}"


class SkewAdvisor:
    def __init__(self) -> None:
        self._scores: dict[tuple[str, str, bool], ColumnSample] = {}
        """By (rule, column, is logarithmic). Standardizing makes the groups comparable."""

    def observe_step(self, selection: StepSelection, step_result: StepResult) -> None:
        rule, sample, fit = selection.step.rule, selection.sample, step_result.fit.combined_fit
        if not (detector := rule.detector).tags.assumes_normality or not fit.stats.height:
            return

        @np.errstate(all="ignore")
        def compute_scores(rows: Indices) -> Floats:
            codes = sample.group_indices
            groups = np.zeros_like(rows) if codes is None else codes[rows]
            fit_indices = step_result.fit.find_fit_indices(selection.group_keys)[groups]
            x = np.log(sample.values[rows]) if detector.is_logarithmic else sample.values[rows]
            z = (x - fit["low"][fit_indices]) / fit["low_step"][fit_indices]
            return np.where(selection.eligible_mask[rows] & (fit_indices >= 0), z, np.nan)

        key = rule.label, selection.step.column_label, detector.is_logarithmic
        scores = ColumnSample.from_table(selection.scope.table, compute_scores)
        merge_samples(self._scores, {key: scores})

    def merge(self, other: Self) -> None:
        merge_samples(self._scores, other._scores)

    def iter_advice(self) -> Iterator[Advice]:
        skewed: dict[tuple[str, bool], dict[str, float]] = {}
        for (rule, column, is_log), sample in self._scores.items():
            scores = sample.finite_values
            if len(scores) >= _MIN_SAMPLE_SIZE and len(set(scores.tolist())) > 2:
                ratio = compute_tail_ratio(scores)
                if is_skewed_ratio(ratio, len(scores), _MAX_TAIL_RATIO):
                    skewed.setdefault((rule, is_log), {})[column] = ratio
        for (rule, is_log), ratios in skewed.items():
            (first, ratio), *others = ratios.items()
            message = f"{quote_text(first)} is skewed{', even on the log scale' * is_log}: "
            message += f"{format_tail_ratio(ratio)}. "
            if others:
                names = format_list(map(quote_text, dict(others)), limit=MAX_LISTED_NAMES)
                message += f"So {'is' if len(others) == 1 else 'are'} {names}. "
            message += "A z-score assumes a normal distribution. Use adjusted_iqr"
            message += "." if is_log or ratio < 1 else ", or modified_zscore with scale: log."
            yield Advice(rule, get_single_column(list(ratios)), "skewed", message)
