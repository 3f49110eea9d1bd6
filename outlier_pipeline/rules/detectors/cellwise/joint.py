"""A multivariate t distribution of a row's deviations from its context's means."""

import math
from dataclasses import dataclass

import numpy as np

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.rules.detectors.cellwise.numerics import estimate_scale, sum_in_order

_DOF = 5.0


@dataclass(frozen=True)
class JointTerms:
    """The distribution of each cell, given the other present cells of its row."""

    residuals: Floats
    """The deviation from the conditional mean; 0 for a missing cell."""
    variances: Floats
    completed: Floats
    """The deviations, with the conditional mean for each missing cell."""
    gains: Floats
    """By missing pattern: the derivative of `completed[i]` with respect to cell `j`."""
    patterns: Indices
    distances: Floats
    """The squared Mahalanobis distance of each row."""
    log_determinants: Floats
    present_counts: Indices

    def compute_max_scores(self) -> Floats:
        """Return each row's largest deviation from a conditional mean, in standard deviations."""
        return (np.abs(self.residuals) / np.sqrt(self.variances)).max(axis=0)

    def compute_distances_without(self) -> Floats:
        """Return each row's squared distance with each cell left out."""
        return np.maximum(self.distances - self.residuals**2 / self.variances, 0)

    def compute_log_density(self) -> Floats:
        return _compute_log_density(self.distances, self.log_determinants, self.present_counts)

    def compute_log_densities_without(self) -> Floats:
        """Return the marginal log density of each row with each present cell left out."""
        return _compute_log_density(
            self.compute_distances_without(),
            self.log_determinants - np.log(self.variances),
            np.maximum(self.present_counts - 1, 0),
        )


def _compute_log_density(distances: Floats, log_determinants: Floats, counts: Indices) -> Floats:
    constants = np.array(
        [
            math.lgamma((_DOF + count) / 2) - count / 2 * math.log(_DOF * math.pi)
            for count in range(counts.max(initial=0) + 1)
        ]
    )
    log_kernels = -(_DOF + counts) / 2 * np.log1p(distances / _DOF)
    log_densities: Floats = (
        constants[counts] - math.lgamma(_DOF / 2) - log_determinants / 2 + log_kernels
    )
    return log_densities


def condition_rows(covariance: Floats, deviations: Floats) -> JointTerms:
    """Evaluate `deviations`, of shape (columns, rows), with NaN for missing."""
    is_present = ~np.isnan(deviations)
    packed = np.ascontiguousarray(np.packbits(is_present, axis=0).T)
    keys = packed.view(f"S{packed.shape[1]}").ravel()
    incomplete_rows = np.flatnonzero(~is_present.all(axis=0))
    first_rows, patterns = np.zeros(min(len(keys), 1), np.intp), np.zeros(len(keys), np.intp)
    if len(incomplete_rows):
        _, first_rows, patterns = np.unique(keys, return_index=True, return_inverse=True)
    masks = is_present[:, first_rows].T
    pair_masks = masks[:, :, None] & masks[:, None, :]
    blocks = np.where(pair_masks, covariance, np.eye(len(covariance)))
    precisions = np.linalg.inv(blocks)
    filled = np.where(is_present, deviations, 0)
    selector = [0] if len(masks) == 1 else patterns
    products = sum_in_order(precisions[selector, i].T * row for i, row in enumerate(filled))
    variances = 1 / precisions.diagonal(axis1=1, axis2=2)[patterns].T
    completed, partial = filled.copy(), products[:, incomplete_rows]
    means = sum_in_order(covariance[i, :, None] * row for i, row in enumerate(partial))
    completed[:, incomplete_rows] += np.where(is_present[:, incomplete_rows], 0, means)
    return JointTerms(
        residuals=products * variances,
        variances=variances,
        completed=completed,
        gains=covariance @ (precisions * pair_masks),
        patterns=patterns,
        distances=np.maximum(sum_in_order(products * filled), 0),
        log_determinants=np.linalg.slogdet(blocks)[1][patterns],
        present_counts=is_present.sum(axis=0),
    )


def fit_covariance(deviations: Floats, min_variances: Floats) -> Floats:
    """Estimate the scatter matrix by expectation maximization, with missing cells."""
    scales = np.array([estimate_scale(row[~np.isnan(row)]) for row in deviations])
    prior = np.diag(scales**2 + min_variances)
    covariance, row_count = prior, deviations.shape[1]
    for _ in range(8):
        terms = condition_rows(covariance, deviations)
        weights = (_DOF + terms.present_counts) / (_DOF + terms.distances)
        mean_gain = np.tensordot(np.bincount(terms.patterns), terms.gains, 1) / row_count
        scatter = (terms.completed * weights) @ terms.completed.T / weights.sum()
        covariance = scatter + covariance - mean_gain @ covariance
        covariance = (covariance + covariance.T) / 2 + prior * (1e-5 + len(prior) / row_count**1.5)
    floored: Floats = covariance + np.diag(min_variances)
    return floored
