"""The base classes of multivariate detectors: grouping, sampling, scaling and thresholds."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from outlier_pipeline.core.column import ALL_KINDS, Column, Floats, Indices, Mask
from outlier_pipeline.core.errors import DataError, SpecError, suggest_close_match
from outlier_pipeline.core.formatting import format_count, format_list, quote_text
from outlier_pipeline.core.options import NonBlankText, OptionError, Proportion
from outlier_pipeline.rules.detectors.base import (
    Detections,
    Detector,
    Fit,
    Sample,
    concatenate_flags,
)
from outlier_pipeline.rules.detectors.multivariate import calibration
from outlier_pipeline.rules.detectors.multivariate.array_validation import (
    Arrays,
    check_lock_array,
    get_validated_array,
)
from outlier_pipeline.rules.detectors.multivariate.correlations import CorrelationLimits
from outlier_pipeline.rules.detectors.multivariate.encoding import FeatureEncoding
from outlier_pipeline.rules.detectors.multivariate.features import FeatureEncoder
from outlier_pipeline.rules.detectors.multivariate.model import (
    CannotFitError,
    CollinearError,
    ModelParameters,
    ScoringModel,
)
from outlier_pipeline.rules.detectors.multivariate.scoring import GroupScorer
from outlier_pipeline.rules.detectors.tags import DetectorTags
from outlier_pipeline.rules.statistics.grouped import argsort_by_group

MAX_FIT_ROWS = 100_000
_MAX_CALIBRATION_ROWS = 20_000
_STATS_SCHEMA = pl.Schema({"lower": float, "upper": float, "count": int, "cause": str, "note": str})


class MultivariateDetector(Detector):
    """Flags rows by a model of scaled points, which a subclass fits, builds and calibrates.

    Options:
        threshold: Scores above this are flagged. Default: calibrated from the scores.
        contamination: The fraction of the fitted rows to flag, instead of `threshold`.
        seed: The seed of all random sampling.
        encode: By column, `log` or `{cyclic: PERIOD}`.
    """

    tags = DetectorTags(
        kinds=ALL_KINDS,
        column_mode="joint",
        granularity="row",
        outputs=frozenset({"score"}),
        fits_on_sample=True,
    )
    max_score: ClassVar[float] = np.inf
    needs_correlation_check: ClassVar[bool] = False

    threshold: float | None = Field(None, description="Flag scores above this.")
    contamination: Proportion | None = Field(
        None, description="A quota: flag this fraction of the rows, even if all are clean."
    )
    seed: int = Field(0, ge=0, description="The seed of all random sampling.")
    encode: dict[NonBlankText, FeatureEncoding] = Field(
        default_factory=dict, description="By column: log, or a period such as {cyclic: 7}."
    )

    @abstractmethod
    def fit_model(self, points: Floats, features: FeatureEncoder) -> ModelParameters:
        """Fit one group's `points`, or raise CannotFitError."""

    @abstractmethod
    def build_model(self, arrays: Arrays, feature_count: int, row_count: int) -> ScoringModel:
        """Build a model from `arrays`. `row_count` may affect its speed, but never a score."""

    @abstractmethod
    def calibrate_threshold(self, scores: Floats, arrays: Arrays, feature_count: int) -> float:
        """Return the default threshold, given the `scores` of the training rows."""

    @property
    def max_fit_rows(self) -> int:
        return MAX_FIT_ROWS

    @model_validator(mode="after")
    def _check_threshold_options(self) -> Self:
        if self.threshold is not None and self.contamination is not None:
            raise OptionError("contamination", "give threshold or contamination, not both")
        return self

    def describe_quota(self) -> tuple[str, str] | None:
        return None if self.contamination is None else ("contamination", "remove that option")

    def check_columns(self, names: tuple[str, ...] | None) -> None:
        for name in self.encode:
            if names is not None and name not in names:
                message = f"{quote_text(name)} is not one of the rule's columns"
                raise OptionError("encode", message, hint=suggest_close_match(name, names))

    def find_unsupported_rows(self, sample: Sample) -> dict[str, Mask]:
        return {
            f"{column.name} is 0 or less, outside the domain of encode: log; "
            "add an earlier range rule": (column.numbers <= 0) & (column.numbers > -np.inf)
            for column in self._get_sorted_columns(sample)
            if self.encode.get(column.name) == "log"
        }

    def select_fit_rows(self, count: int) -> Indices:

        if count <= self.max_fit_rows:
            return np.arange(count)
        # `seed` alone would repeat the random stream that the model uses.
        rng = np.random.default_rng([self.seed, count])
        return np.sort(rng.choice(count, self.max_fit_rows, replace=False, shuffle=False))

    def fit(self, sample: Sample) -> Fit:
        columns = self._get_sorted_columns(sample)
        stats: list[dict[str, object]] = []
        arrays: list[Arrays] = []
        collinear_error = None
        for _, group_rows, count in iter_groups(sample):
            rows = self.select_fit_rows(count)
            rows = rows if group_rows is None else group_rows[rows]
            try:
                threshold, parameters = self._fit_group(
                    columns, rows, sample.population_size or count
                )
            except CannotFitError as error:
                stats.append({"count": len(rows), "cause": str(error)})
                arrays.append({})
                collinear_error = error if isinstance(error, CollinearError) else collinear_error
            else:
                note = " ".join(parameters.notes) or None
                stats.append({"upper": threshold, "count": len(rows), "note": note})
                arrays.append(parameters.arrays)
        if collinear_error and not any(arrays):
            raise DataError(str(collinear_error))
        return Fit(pl.DataFrame(stats, _STATS_SCHEMA), arrays)

    def _fit_group(
        self, columns: Sequence[Column], rows: Indices, count: int
    ) -> tuple[float | None, ModelParameters]:
        """Fit on `rows` of a group of `count` rows. Return the threshold and the parameters."""
        features = FeatureEncoder.fit(columns, self.encode, rows)
        notes = []
        if len(rows) < count:
            notes.append(f"Fitted on a seeded sample of {len(rows):,} of {count:,} rows.")
        if constant := np.setdiff1d(np.arange(len(columns)), features.column_indices).tolist():
            names = format_list(quote_text(columns[index].name) for index in constant)
            notes.append(f"{format_count(len(constant), 'constant column')} ignored: {names}.")
        if not features.feature_count:
            return None, ModelParameters(features.to_arrays(), notes)

        points = _sort_points(features.encode_points(rows, len(rows)))
        parameters = self.fit_model(points, features)
        arrays = {**features.to_arrays(), **parameters.arrays}
        notes += parameters.notes
        threshold = self.threshold
        if threshold is None:
            model = self.build_model(arrays, features.feature_count, count)
            if self.contamination is None:
                subset = self.sample_points(points, _MAX_CALIBRATION_ROWS, stream=1)
                scores = model.score_in_blocks(subset)
                threshold = self.calibrate_threshold(scores, arrays, features.feature_count)
                if self.needs_correlation_check:
                    correlations = CorrelationLimits.fit(subset, features)
                    arrays.update(correlations.to_arrays() if correlations else {})
                arrays["limits"] = calibration.fit_feature_limits(points)
            else:
                scores = model.score_in_blocks(points)
                threshold = calibration.compute_quota_threshold(scores, self.contamination)
                notes.append(
                    f"{calibration.QUOTA_NOTE_PREFIX} it flags the highest-scoring "
                    f"{self.contamination} of the rows, even in clean data."
                )
        return threshold, ModelParameters(arrays, notes)

    def sample_points(self, points: Floats, max_points: int, stream: int = 0) -> Floats:
        """Return a seeded sample of at most `max_points`. Each `stream` is independent."""
        if points.shape[1] <= max_points:
            return points
        rng = np.random.default_rng([self.seed, stream])
        indices = np.sort(rng.choice(points.shape[1], max_points, replace=False))
        return points.take(indices, axis=1)

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        columns = self._get_sorted_columns(sample)
        check_lock_array(len(fit.arrays) == len(fit.stats), "centre")
        thresholds = fit["upper"]
        all_scores = np.empty(sample.row_count) if score_all else None
        group_flags = []
        for group, group_rows, count in iter_groups(sample):
            scorer = self._build_scorer(columns, fit.arrays[group], thresholds[group], count)
            group_flags.append(scorer.detect_rows(group_rows, count, all_scores))
        flags = replace(concatenate_flags(group_flags), all_scores=all_scores)
        if flags.contributing_columns is None:
            return flags
        # Maps indices in `columns` to indices in `sample.columns`, and the padding -1 to itself.
        sample_indices = np.append(np.argsort([column.name for column in sample.columns]), -1)
        return replace(flags, contributing_columns=sample_indices[flags.contributing_columns])

    def _build_scorer(
        self, columns: Sequence[Column], arrays: Arrays, threshold: float, row_count: int
    ) -> GroupScorer:
        features = FeatureEncoder.from_arrays(columns, self.encode, arrays)
        model, limits = ScoringModel(), None
        if feature_count := features.feature_count:
            model = self.build_model(arrays, feature_count, row_count)
            if self.threshold is None and self.contamination is None:
                limits = get_validated_array(arrays, "limits", 4, feature_count)
        correlations = CorrelationLimits.from_arrays(arrays, feature_count)
        return GroupScorer(features, model, threshold, self.max_score, limits, correlations)

    def _get_sorted_columns(self, sample: Sample) -> list[Column]:
        """Check `encode`, and sort the columns by name so that sampling ignores their order."""
        kinds = {column.name: column.column_type.kind for column in sample.columns}
        for name, encoding in self.encode.items():
            accepted_kinds = ("number",) if encoding == "log" else ("number", "date")
            if kinds.get(name) not in accepted_kinds:
                expected = format_list(accepted_kinds, "or")
                message = f"encode: {quote_text(name)} is not a {expected} column of the rule"
                raise SpecError(message, hint="remove it from encode, or set input.types")
        return sorted(sample.columns, key=lambda column: column.name)


class RowStoringDetector(MultivariateDetector):
    """A detector whose fit contains training rows. `store_rows` allows a lock to store them."""

    tags = replace(MultivariateDetector.tags, stores_training_rows=True)

    store_rows: bool = Field(
        False, description="Allow a lock to store training rows, which its readers can recover."
    )


def iter_groups(sample: Sample) -> Iterator[tuple[int, Indices | None, int]]:
    """Yield each non-empty group's index, row indices (None: all rows) and row count."""
    if sample.group_indices is None:
        yield 0, None, sample.row_count
        return
    sizes = sample.group_sizes
    order, ends = argsort_by_group(sample.group_indices, len(sizes)), np.cumsum(sizes)
    for group in np.flatnonzero(sizes).tolist():
        yield group, order[ends[group] - sizes[group] : ends[group]], int(sizes[group])


def _sort_points(points: Floats) -> Floats:
    """Sort `points`, so that random sampling does not depend on the input's row order."""
    frame = pl.DataFrame(list(points))
    return np.ascontiguousarray(frame.sort(frame.columns).to_numpy().T)
