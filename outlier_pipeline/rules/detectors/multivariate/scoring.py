"""Scores the rows of one fitted group, and attributes each flag to columns."""

from dataclasses import dataclass

import numpy as np

from outlier_pipeline.core.column import Floats, Indices, Mask
from outlier_pipeline.core.parallel import BLOCK_ROWS, map_blocks
from outlier_pipeline.rules.detectors.base import Detections
from outlier_pipeline.rules.detectors.multivariate import calibration, explanation
from outlier_pipeline.rules.detectors.multivariate.correlations import CorrelationLimits
from outlier_pipeline.rules.detectors.multivariate.features import FeatureEncoder
from outlier_pipeline.rules.detectors.multivariate.model import ScoringModel
from outlier_pipeline.rules.detectors.univariate.fences import build_masked_text

_BLOCK_CELLS = 16 * BLOCK_ROWS
_EXTREME_VALUE_NOTE = "far from the fitted rows, regardless of the score: "


@dataclass(frozen=True, eq=False)
class GroupScorer:
    features: FeatureEncoder
    model: ScoringModel
    threshold: float
    max_score: float
    feature_limits: Floats | None
    correlations: CorrelationLimits | None
    """With a calibrated threshold, these two limits flag rows regardless of their score."""

    def detect_rows(
        self, group_rows: Indices | None, count: int, all_scores: Floats | None
    ) -> Detections:
        """Test the `count` rows at `group_rows` (None: all), and write scores to `all_scores`.

        The result's `contributing_columns` are indices in `features.columns`.
        """
        blocks = map_blocks(
            lambda block: self._detect_block(block, group_rows, all_scores),
            count,
            min(BLOCK_ROWS, _BLOCK_CELLS // len(self.features.scale) + 1),
            use_threads=not self.model.is_multithreaded,
        )
        flagged, scores, column_indices = (np.hstack(part) for part in zip(*blocks, strict=True))
        if not len(flagged):
            return Detections(flagged)
        rows = flagged if group_rows is None else group_rows[flagged]
        by_limits = (scores <= self.threshold) & (self.feature_limits is not None)
        notes = build_masked_text(by_limits, _EXTREME_VALUE_NOTE).fill_null("")
        notes += explanation.format_explanations(self.features, rows, column_indices)
        upper = np.full(len(rows), self.threshold)
        return Detections(
            rows, upper=upper, score=scores, note=notes, contributing_columns=column_indices.T
        )

    def _detect_block(
        self, block: slice, group_rows: Indices | None, all_scores: Floats | None
    ) -> tuple[Indices, Floats, Indices]:
        rows, size = block if group_rows is None else group_rows[block], block.stop - block.start
        points = self.features.encode_points(rows, size)
        infinite_mask = self.features.find_infinite_cells(rows, size)
        if self.feature_limits is None:
            extreme_mask = np.zeros_like(points, bool)
        else:
            extreme_mask = calibration.find_extreme_cells(points, self.feature_limits)
        has_infinite: Mask = np.logical_or.reduce(infinite_mask)
        has_extreme = required_mask = has_infinite | extreme_mask.any(axis=0)
        if self.correlations:
            required_mask = has_extreme | self.correlations.find_violations(points).any(axis=0)

        if all_scores is None:
            scores = self.model.score_candidates(points, self.threshold, required_mask)
        else:
            scores = self.model.score_points(points)
        scores[has_infinite] = self.max_score
        if all_scores is not None:
            all_scores[rows] = scores
        above_threshold = scores > self.threshold
        flagged = np.flatnonzero(above_threshold | required_mask)

        contributions = self._compute_contributions(
            points.take(flagged, axis=1),
            extreme_mask[:, flagged],
            has_extreme[flagged],
            above_threshold[flagged],
        )
        contributions = np.where(has_infinite[flagged], infinite_mask[:, flagged], contributions)
        column_indices = explanation.rank_contributing_columns(contributions)
        return flagged + block.start, scores[flagged], column_indices

    def _compute_contributions(
        self, points: Floats, extreme_mask: Mask, has_extreme: Mask, above_threshold: Mask
    ) -> Floats:
        """Return contributions per column and point. Extreme cells exclude all other causes."""
        contributions = np.where(extreme_mask, np.abs(points), 0)
        if (by_score := above_threshold & ~has_extreme).any():
            selected = points.compress(by_score, axis=1)
            contributions[:, by_score] = self.model.compute_contributions(selected)
        if self.correlations and (by_correlation := ~above_threshold & ~has_extreme).any():
            selected = points[:, by_correlation]
            contributions[:, by_correlation] = self.correlations.compute_contributions(selected)
        return explanation.sum_by_column(self.features, contributions)
