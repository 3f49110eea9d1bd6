"""Small clusters of valid rows, which a robust fit would otherwise take for errors."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from outlier_pipeline.core.column import Floats, Indices, Mask
from outlier_pipeline.rules.detectors.cellwise.hypotheses import PLACEHOLDER_PRIORS
from outlier_pipeline.rules.detectors.cellwise.inference import (
    CellErrors,
    compute_scores,
    find_errors,
    merge_errors,
)
from outlier_pipeline.rules.detectors.cellwise.joint import condition_rows
from outlier_pipeline.rules.detectors.cellwise.model import Model, compute_deviations
from outlier_pipeline.rules.detectors.cellwise.regression import Context
from outlier_pipeline.rules.detectors.cellwise.training import MIN_VALUE_COUNT, fit_model

_MAX_SEEDS = 12
_MAX_SEED_CANDIDATES = 200
_MIN_ROW_FRACTION = 0.003
_MEMBER_QUANTILE = 4.5
_MAX_COMPACT_SPREAD = 0.5
_MAX_SPREAD = 1.5
"""A cluster's largest standard deviation, relative to that of its column."""


@dataclass(frozen=True)
class Cluster:
    center: Floats
    covariance: Floats
    models: tuple[Model, ...]
    """Its own model, or none if it has too few rows for one."""


@dataclass(frozen=True)
class Population:
    """A model of the majority of the rows, and the clusters that it does not describe."""

    majority: Model
    clusters: tuple[Cluster, ...]

    def find_errors(self, values: Floats, context: Context) -> CellErrors:
        parts = []
        for model, rows in self._assign_rows(values, context):
            errors = find_errors(model, values[:, rows], context.take(rows))
            parts.append(replace(errors, rows=rows[errors.rows]))
        return merge_errors(parts)

    def compute_scores(self, values: Floats, context: Context) -> Floats:
        scores = np.where(np.isnan(values), np.nan, 0)
        for model, rows in self._assign_rows(values, context):
            scores[:, rows] = compute_scores(model, values[:, rows], context.take(rows))
        return scores

    def _assign_rows(self, values: Floats, context: Context) -> list[tuple[Model, Indices]]:
        """Assign a row to a cluster if it lies within it, or would but for one cell."""
        is_unassigned = np.ones(values.shape[1], np.bool_)
        assignments = []
        if self.clusters:
            majority_terms = self.majority.build_features(values, context).terms
            majority_distances = majority_terms.compute_distances_without().min(axis=0)
        for cluster in self.clusters:
            deviations = compute_deviations(self.majority.bases, values, cluster.center[:, None])
            terms = condition_rows(cluster.covariance, deviations)
            is_member = terms.distances < _compute_cutoff(terms.present_counts, _MEMBER_QUANTILE)
            if cluster.models:
                distances = terms.compute_distances_without().min(axis=0)
                cutoffs = _compute_cutoff(terms.present_counts - 1, 3)
                is_member |= (distances < cutoffs) & (cutoffs < majority_distances)
            rows = np.flatnonzero(is_member & is_unassigned)
            is_unassigned[rows] = False
            assignments += [(model, rows) for model in cluster.models]
        return [(self.majority, np.flatnonzero(is_unassigned)), *assignments]


def _compute_cutoff(dofs: Indices | int, normal_quantile: float) -> Floats:
    """Return a chi-squared quantile, by the Wilson-Hilferty approximation."""
    variances = 2 / (9 * np.maximum(dofs, 1))
    roots: Floats = 1 - variances + normal_quantile * np.sqrt(variances)
    return roots**3 * np.maximum(dofs, 1)


def fit_population(values: Floats, context: Context) -> Population:
    """Fit `values`, of shape (columns, rows), with NaN for missing."""
    model = fit_model(values, context)
    errors, row_count = find_errors(model, values, context), values.shape[1]
    flag_counts = np.bincount(errors.rows, minlength=row_count)
    points = compute_deviations(model.bases, values, np.zeros_like(values))
    min_size = max(3, round(_MIN_ROW_FRACTION * row_count))

    clusters, is_visited = [], np.zeros(row_count, np.bool_)
    seeds = _rank_seeds(points, np.flatnonzero(flag_counts), min_size)
    for _ in range(_MAX_SEEDS):
        if not (seeds := [item for item in seeds if not is_visited[item[0]]]):
            break
        center, covariance, is_member = _grow_cluster(points, seeds[0])
        is_flagged = is_member & (flag_counts > 0) & ~is_visited
        is_visited[seeds[0]] = True
        terms = condition_rows(covariance, points - center[:, None])
        relative_distances = terms.distances / _compute_cutoff(
            terms.present_counts, _MEMBER_QUANTILE
        )
        # A large, isolated cluster loses little by a model of its own, so fewer flags justify one.
        is_isolated = np.count_nonzero(relative_distances < 2) < 1.1 * is_member.sum()
        is_large = 200 <= is_member.sum() < 0.7 * row_count
        min_flagged_fraction = 0.005 if is_isolated and is_large else 0.1
        if (
            is_member.sum() >= min_size
            and is_flagged.sum() >= max(2, min_flagged_fraction * is_member.sum())
            and covariance.diagonal().max() < _MAX_SPREAD**2
            and not _is_recurring_error(errors, values, is_member, covariance)
        ):
            rows = np.flatnonzero(relative_distances < 1)
            can_fit = (~np.isnan(values[:, rows])).sum(axis=1).min() >= MIN_VALUE_COUNT
            models = (fit_model(values[:, rows], context.take(rows)),) if can_fit else ()
            clusters.append(Cluster(center, covariance, models))
            is_visited |= is_member
    return Population(model, tuple(clusters))


def _is_recurring_error(
    errors: CellErrors, values: Floats, is_member: Mask, covariance: Floats
) -> bool:
    """Return whether a cluster arises from one error, such as a wrong unit."""
    member_count = np.count_nonzero(is_member)
    # Errors affect rows of any kind, so many rows that agree in most columns are valid.
    is_compact = np.median(covariance.diagonal()) <= _MAX_COMPACT_SPREAD**2
    if is_compact and member_count >= max(MIN_VALUE_COUNT, 0.02 * len(is_member)):
        return False
    return bool(_count_most_common_error(errors, values, is_member) >= 0.6 * member_count)


def _count_most_common_error(errors: CellErrors, values: Floats, is_member: Mask) -> int:
    """Return the largest number of member rows that one kind of error in one column explains.

    A valid cluster's values match various errors by chance, but rarely the same one.
    """
    is_placeholder = np.isin(values[errors.columns, errors.rows], list(PLACEHOLDER_PRIORS))
    kinds = np.where(errors.partners >= 0, "swap", errors.notes)
    kinds[is_placeholder] = "placeholder"
    is_counted = is_member[errors.rows] & ((errors.confidences > 0.5) | is_placeholder)
    counts = Counter(zip(errors.columns[is_counted], kinds[is_counted], strict=True))
    return max(counts.values(), default=0)


def _rank_seeds(points: Floats, rows: Indices, size: int) -> list[Indices]:
    """Return the `size` nearest rows to each of `rows`, itself first, in order of density."""
    neighborhoods, filled = [], np.nan_to_num(points)
    for row in rows[:: len(rows) // _MAX_SEED_CANDIDATES + 1]:
        distances = ((filled - filled[:, [row]]) ** 2).sum(axis=0)
        nearest = np.argpartition(distances, size - 1)[:size]
        neighborhoods.append((distances[nearest].max(), np.append(row, nearest[nearest != row])))
    return [nearest for _, nearest in sorted(neighborhoods, key=lambda item: item[0])]


def _grow_cluster(points: Floats, seed_rows: Indices) -> tuple[Floats, Floats, Mask]:
    """Alternate between fitting a normal distribution and selecting the rows within it."""
    members, dimension = np.nan_to_num(points[:, seed_rows]), len(points)
    for _ in range(12):
        center, count = members.mean(axis=1), members.shape[1]
        deviations = members - center[:, None]
        scatter = deviations @ deviations.T
        # Few rows underestimate the spread in most directions.
        prior = np.eye(dimension) * (scatter.trace() / (count * dimension) + 0.01)
        covariance = (scatter + dimension * prior) / count
        terms = condition_rows(covariance, points - center[:, None])
        is_member = terms.distances < _compute_cutoff(terms.present_counts, 3)
        if is_member.sum() in (0, count):
            break
        members = terms.completed[:, is_member] + center[:, None]
    return center, covariance, is_member
