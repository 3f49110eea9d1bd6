"""Drafts one `cellwise` rule for the numeric columns that predict each other."""

from collections.abc import Mapping

import numpy as np

from outlier_pipeline.api.suggest.column_roles import ColumnRole
from outlier_pipeline.api.suggest.grouping import (
    Codes,
    GroupingColumn,
    compute_centered_ranks,
    compute_explained_variance,
)
from outlier_pipeline.api.suggest.rule import (
    MAX_EXAMPLES,
    ColumnsByName,
    DraftRule,
    RuleMapping,
    TrialResult,
    choose_candidate,
    select_rows,
)
from outlier_pipeline.api.suggest.univariate import MeasureDraft
from outlier_pipeline.core.column import Floats
from outlier_pipeline.core.formatting import escape_control_characters, format_number, quote_text
from outlier_pipeline.core.sampling import compute_sampling_level, sample_row_indices

_MIN_ROWS = 50
_MAX_TRIAL_ROWS = 5000
_MAX_CANDIDATE_COLUMNS = 100
_MAX_COLUMNS = 10
_MAX_GIVEN_COLUMNS = 3
_MIN_ROWS_PER_PARAMETER = 10
_MIN_PRESENT_FRACTION = 0.5
_MIN_EXPLAINED_VARIANCE = 0.36
_MIN_EXPLAINED_RESIDUAL_VARIANCE = 0.1
_RIDGE_PENALTY = 1e-3


def draft_cellwise_rule(
    measures: list[MeasureDraft],
    columns: ColumnsByName,
    roles: Mapping[str, ColumnRole],
    grouping_columns: list[GroupingColumn],
    *,
    is_sampled: bool,
) -> DraftRule | None:
    """Return None if no columns predict each other, or if the rule flags too many rows."""
    if len(measures) < 2 or (row_count := len(columns[measures[0].name])) < _MIN_ROWS:
        return None
    rows = sample_row_indices(0, row_count, compute_sampling_level(row_count, _MAX_TRIAL_ROWS))
    ranks = {
        measure.name: _standardize_ranks(x)
        for measure in measures[: min(_MAX_CANDIDATE_COLUMNS, len(rows) // 3)]
        if not measure.has_frequent_point_mass
        and np.isfinite(x := columns[measure.name].numbers[rows]).mean() >= _MIN_PRESENT_FRACTION
    }
    explained = _select_predictable_columns(ranks, len(rows))
    if len(names := list(explained)) < 2:
        return None
    categories = {
        item.name: item.codes[rows]
        for item in grouping_columns
        if columns[item.name].column_type.kind == "text"
    } | {
        name: np.unique_inverse(np.nan_to_num(columns[name].numbers[rows])).inverse_indices
        for name, role in roles.items()
        if role in (ColumnRole.FLAG, ColumnRole.ORDINAL)
    }
    given = _select_given_columns(np.array([ranks[name] for name in names]), categories)
    options: RuleMapping = {"name": "inconsistent-cell", "columns": names}
    options |= ({"given": given} if given else {}) | {"detector": "cellwise"}
    trial_columns = select_rows(columns, names + given, np.isin(np.arange(row_count), rows))
    if (trial := choose_candidate([options], trial_columns)) is None:
        return None
    best = max(names, key=lambda name: explained[name])
    noun = "sampled rows" if is_sampled or len(rows) < row_count else "rows"
    reason = (
        f"These columns predict each other: the others explain {min(explained[best], 0.99):.0%} "
        f"of the rank variance of {quote_text(best)}. {trial.format_outcome(noun)}"
        f"{_format_examples(trial, names, trial_columns)}"
    )
    return DraftRule(
        options, reason, alternative_actions="repair corrects those that it can explain"
    )


def _standardize_ranks(x: Floats) -> Floats:
    """Return ranks with a norm of 1, and 0 for missing values."""
    ranks = np.nan_to_num(compute_centered_ranks(x))
    standardized: Floats = ranks / (np.linalg.norm(ranks) or 1)
    return standardized


def _compute_residuals(ranks: Floats) -> Floats:
    """Regress each row of `ranks` on the others, by way of the precision matrix."""
    precision = np.linalg.inv(ranks @ ranks.T + _RIDGE_PENALTY * np.eye(len(ranks)))
    residuals: Floats = precision @ ranks / np.diag(precision)[:, None]
    return residuals


def _select_predictable_columns(ranks: Mapping[str, Floats], row_count: int) -> dict[str, float]:
    """Return the adjusted R² of the columns that remain after backward elimination."""
    names = [name for name in ranks if ranks[name].any()]
    max_columns = min(_MAX_COLUMNS, row_count // _MIN_ROWS_PER_PARAMETER)
    while len(names) >= 2:
        residuals = _compute_residuals(np.array([ranks[name] for name in names]))
        explained = 1 - np.square(residuals).sum(axis=1) * (row_count - 1) / (
            row_count - len(names)
        )
        if len(names) <= max_columns and explained.min() >= _MIN_EXPLAINED_VARIANCE:
            return dict(zip(names, explained.tolist(), strict=True))
        del names[int(explained.argmin())]
    return {}


def _select_given_columns(ranks: Floats, categories: Mapping[str, Codes]) -> list[str]:
    """Greedily select the `categories` that explain what the other columns leave unexplained."""
    candidates = {
        name: codes
        for name, codes in categories.items()
        if len(np.unique(codes)) * _MIN_ROWS_PER_PARAMETER <= len(codes)
    }
    given: list[str] = []
    while candidates and len(given) < _MAX_GIVEN_COLUMNS:
        residuals = _compute_residuals(ranks)
        scores = {
            name: max(compute_explained_variance(item, codes) for item in residuals)
            for name, codes in candidates.items()
        }
        best = max(scores, key=lambda name: scores[name])
        if scores[best] < _MIN_EXPLAINED_RESIDUAL_VARIANCE:
            break
        given.append(best)
        codes = candidates.pop(best)
        sizes = np.maximum(np.bincount(codes), 1)
        ranks = np.array([item - (np.bincount(codes, item) / sizes)[codes] for item in ranks])
    return given


def _format_examples(trial: TrialResult, names: list[str], columns: ColumnsByName) -> str:
    """Describe the first flagged cells, preferring those with a confident correction."""
    examples = []
    for name, step_result in zip(names, trial.step_results, strict=True):
        detections = step_result.detections
        for index, row in enumerate(detections.flagged_rows.tolist()):
            assert detections.repairable_mask is not None
            assert detections.expected is not None
            assert detections.note is not None
            value, note = format_number(columns[name].numbers[row]), detections.note[index]
            expected = format_number(float(f"{detections.expected[index]:.4g}"))
            text = f"{quote_text(name)} is {value}, expected about {expected}"
            text += f" ({escape_control_characters(note)})" if note else ""
            examples.append((not detections.repairable_mask[index], row, text))
    texts = [text for _, _, text in sorted(examples)[:MAX_EXAMPLES]]
    return f" For example: {'; '.join(texts)}." if texts else ""
