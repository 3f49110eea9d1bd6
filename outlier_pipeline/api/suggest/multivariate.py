"""Drafts one rule for a set of correlated columns."""

import numpy as np

from outlier_pipeline.api.suggest.grouping import compute_centered_ranks
from outlier_pipeline.api.suggest.rule import (
    ColumnsByName,
    DraftRule,
    RuleMapping,
    choose_candidate,
    quote_sql_name,
)
from outlier_pipeline.api.suggest.univariate import MeasureDraft
from outlier_pipeline.core.formatting import quote_text

_MIN_CORRELATION = 0.6
_MAX_COLUMNS = 8
_MAX_CANDIDATE_COLUMNS = 100
_MIN_ROWS = 50
_MIN_COMPLETE_FRACTION = 0.92
_MAX_CORRELATION_ROWS = 5000


def draft_multivariate_rule(
    measures: list[MeasureDraft], columns: ColumnsByName
) -> DraftRule | None:
    """Select columns greedily by rank correlation, and draft a rule if one passes its trial."""
    usable = [
        measure
        for measure in measures
        if not measure.has_point_mass
        and np.isfinite(columns[measure.name].numbers).mean() >= _MIN_COMPLETE_FRACTION
    ][:_MAX_CANDIDATE_COLUMNS]
    if len(usable) < 2 or len(columns[usable[0].name]) < _MIN_ROWS:
        return None
    values = [columns[measure.name].numbers for measure in usable]
    ranks = np.nan_to_num(
        [compute_centered_ranks(x[:: len(x) // _MAX_CORRELATION_ROWS + 1]) for x in values]
    )
    ranks /= np.maximum(np.sqrt(np.square(ranks).sum(axis=1, keepdims=True)), 1e-300)
    correlations = np.round(ranks @ ranks.T, 6)
    # A rescaled copy of a column adds no information, and makes the covariance singular.
    distinct = np.flatnonzero(~np.triu(np.abs(correlations) > 0.9999, 1).any(axis=0))
    weights = np.zeros_like(correlations)
    weights[np.ix_(distinct, distinct)] = np.abs(correlations[np.ix_(distinct, distinct)])
    np.fill_diagonal(weights, 0)
    weights[weights < _MIN_CORRELATION] = 0
    if not weights.any():
        return None

    selected = [int(weights.sum(axis=1).argmax())]
    complete_mask = np.isfinite(values[selected[0]])
    candidate_mask = np.ones(len(usable), dtype=bool)
    candidate_mask[selected] = False
    max_columns = min(_MAX_COLUMNS, len(complete_mask) // 15)
    while (
        len(selected) < max_columns
        and (scores := weights[selected].sum(axis=0) * candidate_mask).any()
    ):
        best = int(scores.argmax())
        candidate_mask[best] = False
        if (
            joint_mask := complete_mask & np.isfinite(values[best])
        ).mean() >= _MIN_COMPLETE_FRACTION:
            selected, complete_mask = sorted([*selected, best]), joint_mask
    if len(selected) < 2:
        return None

    names = [usable[index].name for index in selected]
    log_names = [usable[index].name for index in selected if usable[index].distribution.is_log]
    scope: RuleMapping = {"encode": dict.fromkeys(log_names, "log")} if log_names else {}
    # As in the univariate rules, exclude nonpositive values, which would be the most anomalous.
    if conditions := [
        f"{quote_sql_name(name)} > 0" for name in log_names if (columns[name].numbers <= 0).any()
    ]:
        scope["where"] = " AND ".join(conditions)
    candidates = (
        {"name": "odd-combination", "columns": names, "detector": detector} | scope
        for detector in ("mahalanobis", "knn")
    )
    if (trial := choose_candidate(candidates, columns)) is None:
        return None
    selected_weights = weights[np.ix_(selected, selected)]
    first, second = (
        selected[index]
        for index in np.unravel_index(selected_weights.argmax(), selected_weights.shape)
    )
    reason = (
        f"{quote_text(usable[first].name)} and {quote_text(usable[second].name)} have a rank "
        f"correlation of {correlations[first, second]:.2f}, so a row can be anomalous although "
        f"each of its values is in range. {trial.format_outcome('rows')}"
    )
    return DraftRule(trial.options, reason)
