"""Finding the wrong cells of each row, and their corrections."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from outlier_pipeline.core.column import Floats, Indices, Mask
from outlier_pipeline.rules.detectors.cellwise.hypotheses import (
    IMPLIED_NOTE,
    SWAP_PRIOR,
    explain_values,
)
from outlier_pipeline.rules.detectors.cellwise.joint import condition_rows
from outlier_pipeline.rules.detectors.cellwise.marginal import Marginal
from outlier_pipeline.rules.detectors.cellwise.model import (
    BOUND_WIDTH,
    Model,
    RowFeatures,
    compute_deviations,
)
from outlier_pipeline.rules.detectors.cellwise.numerics import (
    compute_t_density,
    is_multiple,
    round_to_step,
    sum_in_order,
)
from outlier_pipeline.rules.detectors.cellwise.regression import Context

_MAX_ERRORS_PER_ROW = 4
_SMALL_FIT_ROWS = 100
_SWAP_SCORE = 4.0
"""Swapped summands satisfy their identity, and only the joint distribution reveals them."""
_CERTAIN_LOG_ODDS = 5.0
_CONDITIONAL_WEIGHT = 0.3
_MAX_CORRECTED_SCORE = 4.0
_MIN_IMPLIED_PROBABILITY = 0.99
_UNKNOWN_LEVEL_DISCOUNT = 0.8
"""Below the confidence that a repair needs."""


@dataclass(frozen=True)
class CellErrors:
    """One element per flagged cell, sorted by row and column."""

    rows: Indices
    columns: Indices
    probabilities: Floats
    scores: Floats
    lower: Floats
    upper: Floats
    expected: Floats
    confidences: Floats
    """The probability that the cell is wrong and that its correction is the true value."""
    corrections: Floats
    notes: NDArray[np.object_]
    partners: Indices
    """The column that the cell was swapped with, or -1."""

    def take(self, indices: Indices) -> CellErrors:
        return CellErrors(*(getattr(self, item.name)[indices] for item in fields(self)))


def compute_scores(model: Model, values: Floats, context: Context) -> Floats:
    """Return each cell's distance from its prediction, in scales; NaN if it is missing."""
    return _score_features(model, model.build_features(values, context), context)


def _score_features(model: Model, features: RowFeatures, context: Context) -> Floats:
    cells = enumerate(features.values)
    return np.array([model.predict(features, context, i).compute_scores(row) for i, row in cells])


def _screen_rows(model: Model, values: Floats, context: Context) -> Indices:
    """Return the rows in which an error is possible."""
    features = model.build_features(values, context)
    is_outside = (_score_features(model, features, context) > BOUND_WIDTH).any(axis=0)
    return np.flatnonzero(is_outside | (features.terms.compute_max_scores() > _SWAP_SCORE))


def find_errors(
    model: Model, values: Floats, context: Context, min_probability: float = 0.5
) -> CellErrors:
    """Flag the most probable error of each row, remove or undo it, and repeat on those rows."""
    probabilities, partners = np.zeros(values.shape), np.full(values.shape, -1)
    current = values.copy()
    rows = _screen_rows(model, values, context)
    for _ in range(min(_MAX_ERRORS_PER_ROW, len(values))):
        if not len(rows):
            break
        is_open = probabilities[:, rows] == 0
        first, second, found, log_odds = _select_errors(
            model, current[:, rows], context.take(rows), is_open
        )
        # A row that is certainly wrong gets a flag even if several cells could be the cause.
        is_flagged = (found > min_probability) | (log_odds > _CERTAIN_LOG_ODDS)
        rows, first, second = (item[is_flagged] for item in (rows, first, second))
        is_swap = first != second
        for column, partner in ((first, second), (second, first)):
            probabilities[column, rows] = found[is_flagged]
            partners[column, rows] = np.where(is_swap, partner, -1)
            current[column, rows] = np.where(is_swap, values[partner, rows], np.nan)
    parts = [
        _describe_errors(
            model, values, current, context, column, probabilities[column], partners[column]
        )
        for column in range(len(values))
    ]
    errors = merge_errors(parts)
    # If no error explains most flags, the data has heavy tails, and some values match by chance.
    weights = errors.confidences * model.explained_odds
    errors = replace(errors, confidences=weights / (weights + 1 - errors.confidences))
    if min(marginal.count for marginal in model.marginals) < _SMALL_FIT_ROWS:
        # A small fit's probabilities are uncertain, so they are discounted. It also cannot tell
        # a row with several errors from a valid row of an unseen kind.
        error_counts = np.bincount(errors.rows, np.where(errors.partners >= 0, 0.5, 1))
        errors = replace(
            errors, confidences=errors.confidences**10 * (error_counts[errors.rows] <= 1)
        )
    return errors


def merge_errors(parts: Sequence[CellErrors]) -> CellErrors:
    """Concatenate `parts`, and sort the flags by row."""
    names = [item.name for item in fields(CellErrors)]
    merged = CellErrors(
        *(np.concatenate([getattr(part, name) for part in parts]) for name in names)
    )
    return merged.take(np.argsort(merged.rows, kind="stable"))


def _select_errors(
    model: Model, values: Floats, context: Context, is_open: Mask
) -> tuple[Indices, Indices, Floats, Floats]:
    """Return each row's most probable error.

    The result has its two columns (equal unless it is a swap), its probability, and the log odds
    of the best single-cell error against no error.
    """
    features = model.build_features(values, context)
    log_rate = np.log(model.error_rate)
    log_odds, log_errors = np.full((2, *values.shape), -np.inf)
    for column, marginal in enumerate(model.marginals):
        prediction = model.predict(features, context, column)
        scores = prediction.compute_scores(values[column])
        rows = np.flatnonzero((scores > BOUND_WIDTH) & is_open[column])
        if not len(rows):
            continue
        explanation = explain_values(values[column, rows], marginal, prediction.take(rows))
        log_errors[column, rows] = log_rate + np.log(explanation.error_likelihoods)
        log_odds[column, rows] = log_errors[column, rows] - np.log(explanation.correct_likelihoods)

    # A wrong cell also distorts the predictions of the others. The joint density of the remaining
    # cells shows which one is the cause. All weights are relative to the row as it was observed.
    log_density = features.terms.compute_log_density()
    log_cells = np.array(list(map(_compute_log_cell_size, model.marginals, values, strict=True)))
    joint_odds = (
        log_errors - log_cells + features.terms.compute_log_densities_without() - log_density
    )
    log_weights = _CONDITIONAL_WEIGHT * log_odds + (1 - _CONDITIONAL_WEIGHT) * joint_odds
    first, rows = log_weights.argmax(axis=0), np.arange(values.shape[1])
    best = log_weights[first, rows]
    shares = 1 / sum_in_order(np.exp(log_weights - best))
    odds = log_odds[first, rows]
    probabilities = np.nan_to_num(1 / (1 / shares + np.exp(-odds)))

    second = first.copy()
    rows = np.flatnonzero((odds > -4) | (features.terms.compute_max_scores() > _SWAP_SCORE))
    if len(values) > 1 and len(rows):
        left, right, swap_odds = _find_swaps(
            model,
            values[:, rows],
            context.take(rows),
            features.context_means[:, rows],
            is_open[:, rows],
            features.terms.compute_distances_without()[:, rows],
        )
        swap_odds -= log_density[rows]
        rivals = np.exp(-swap_odds) + sum_in_order(np.exp(joint_odds[:, rows] - swap_odds))
        novelty = _compute_log_novelty_density(model, values[:, rows]) - log_density[rows]
        rivals += np.exp(novelty - swap_odds)
        is_swap = rivals < 1
        rows = rows[is_swap]
        first[rows], second[rows] = left[is_swap], right[is_swap]
        probabilities[rows] = 1 / (1 + rivals[is_swap])
    return first, second, probabilities, odds


def _compute_log_novelty_density(model: Model, values: Floats) -> Floats:
    """Return the log joint density of a row and its being valid, but of an unseen kind."""
    points = compute_deviations(model.bases, values, np.zeros_like(values))
    log_densities = np.nan_to_num(np.log(compute_t_density(points, 1.2, 4)))
    return sum_in_order(log_densities) + math.log(min(m.novelty_rate for m in model.marginals))


def _compute_log_cell_size(marginal: Marginal, values: Floats) -> Floats:
    """Return the log of the factor that converts a joint density to each cell's probability."""
    _, widths = marginal.transform.map_interval(values, marginal.step)
    return np.nan_to_num(np.log(widths * marginal.compute_heaping(values)))


def _find_swaps(
    model: Model,
    values: Floats,
    context: Context,
    context_means: Floats,
    is_open: Mask,
    distances_without: Floats,
) -> tuple[Indices, Indices, Floats]:
    """Return each row's most probable swap, and the log joint density of it and the row.

    A swap must involve one of the two cells whose removal reduces the row's distance most.
    """
    is_suspect = distances_without <= np.sort(distances_without, axis=0)[1]
    row_count = values.shape[1]
    left, right = np.zeros((2, row_count), np.intp)
    best = np.full(row_count, -np.inf)
    log_cells = np.array(list(map(_compute_log_cell_size, model.marginals, values, strict=True)))
    log_prior = np.log(model.error_rate * SWAP_PRIOR * 2 / (len(values) - 1))
    # `fits[i][j]`: the value of column j is plausible in column i.
    fits = [
        (np.abs(item.transform.apply(values)) < 6) & is_open & is_open[index]
        for index, item in enumerate(model.marginals)
    ]
    for i, j in combinations(range(len(values)), 2):
        rows = np.flatnonzero(
            fits[i][j] & fits[j][i] & (values[i] != values[j]) & (is_suspect[i] | is_suspect[j])
        )
        if not len(rows):
            continue
        swapped = values[:, rows]
        swapped[[i, j]] = swapped[[j, i]]
        deviations = compute_deviations(model.bases, swapped, context_means[:, rows])
        weights = log_prior + condition_rows(model.covariance, deviations).compute_log_density()
        for column in (i, j):
            marginal, cells = model.marginals[column], swapped[column]
            weights += _compute_log_cell_size(marginal, cells) - log_cells[column, rows]
            weights += np.log(np.where(is_multiple(cells, marginal.step), 1, 1e-3))
        is_better = weights > best[rows]
        rows = rows[is_better]
        left[rows], right[rows], best[rows] = i, j, weights[is_better]

    rows, swapped = np.arange(row_count), values.copy()
    swapped[left, rows], swapped[right, rows] = values[right, rows], values[left, rows]
    scores = compute_scores(model, swapped, context)
    is_resolved = np.maximum(scores[left, rows], scores[right, rows]) < _MAX_CORRECTED_SCORE
    return left, right, np.where(is_resolved, best, -np.inf)


def _describe_errors(
    model: Model,
    values: Floats,
    current: Floats,
    context: Context,
    column: int,
    probabilities: Floats,
    partners: Indices,
) -> CellErrors:
    """Predict the flagged cells of `column` from `current`, where no other error remains."""
    rows = np.flatnonzero(probabilities)
    observed, marginal, context = values[column, rows], model.marginals[column], context.take(rows)
    cells = current[:, rows]
    cells[column] = observed
    prediction = model.predict(model.build_features(cells, context), context, column)
    explanation = explain_values(observed, marginal, prediction)
    is_swap = partners[rows] >= 0
    corrections = np.where(is_swap, current[column, rows], explanation.corrections)
    is_plausible = prediction.compute_scores(corrections) < _MAX_CORRECTED_SCORE
    # Any member could be changed to satisfy an identity, so the column must be beyond doubt.
    is_plausible &= (explanation.notes != IMPLIED_NOTE) | (
        probabilities[rows] > _MIN_IMPLIED_PROBABILITY
    )
    confidences = probabilities[rows] * np.where(is_swap, 1, explanation.confidences * is_plausible)
    # A level without an effect can have any mean, so an extreme value may be typical of it.
    is_unknown = model.context_regressions[column].find_unknown_levels(context)
    confidences[is_unknown & ~is_swap & ~prediction.is_implied] *= _UNKNOWN_LEVEL_DISCOUNT
    errors = CellErrors(
        rows,
        np.full(len(rows), column),
        probabilities[rows],
        prediction.compute_scores(observed),
        prediction.compute_quantile(-BOUND_WIDTH),
        prediction.compute_quantile(BOUND_WIDTH),
        round_to_step(prediction.compute_quantile(0), marginal.step),
        confidences,
        corrections,
        explanation.notes,
        partners[rows],
    )
    return errors.take(np.flatnonzero(is_swap | (errors.scores > BOUND_WIDTH)))
