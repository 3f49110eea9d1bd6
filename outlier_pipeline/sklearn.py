"""scikit-learn estimators that fit the rules on each training fold separately."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import polars as pl
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from outlier_pipeline.api.fit_parameters import WeightAwareFit, adapt_fit_parameters
from outlier_pipeline.api.pipeline import Pipeline
from outlier_pipeline.api.result import Result
from outlier_pipeline.api.training_spec import (
    build_prediction_spec,
    build_training_spec,
    check_no_drop_rules,
)
from outlier_pipeline.core.column_names import Header
from outlier_pipeline.core.errors import ColumnNotFoundError, DataError, SpecError, append_hint
from outlier_pipeline.io.dataset.inputs import FilePath
from outlier_pipeline.io.formats.pandas_reader import format_column_label
from outlier_pipeline.reporting.checks.result import get_outcome
from outlier_pipeline.spec.models import Spec

# ruff: noqa: N803, N806  (scikit-learn's callers pass X by that name)
# mypy: disable-error-code="misc, untyped-decorator"

__all__ = ["CleanedEstimator", "OutlierTransformer"]

type SpecLike = FilePath | Mapping[str, Any] | Pipeline
_FRAME_TYPES = (pd.DataFrame, pl.DataFrame)
_ROUTED_METHODS = (
    "fit",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "score",
)


class _BaseCleaner(BaseEstimator):
    """Fits the rules on training rows, and applies that fit to new rows.

    The fit is stored in a `Pipeline`, which pickles it in the lock format.
    """

    spec: SpecLike

    def _read_spec(self) -> Spec:
        if isinstance(self.spec, Pipeline):
            return self.spec.spec
        if isinstance(self.spec, Mapping):
            return Pipeline.from_dict(self.spec).spec
        if isinstance(self.spec, str | PathLike):
            return Pipeline.from_yaml(self.spec).spec
        type_name = f"{type(self.spec).__module__}.{type(self.spec).__name__}"
        raise TypeError(
            f"the first argument is the spec: a path, dict or Pipeline, not {type_name}"
        )

    def _fit_clean(
        self, spec: Spec, X: Any, y: Any, target: str | None
    ) -> tuple[Any, Any, np.ndarray]:
        """Fit `spec`, and return the cleaned X, the cleaned y and the indices of the kept rows."""
        frame = self._to_frame(X, reset=True)
        self._feature_names = [format_column_label(label) for label in frame.columns]
        is_separate = target is not None and not Header(self._feature_names).find_matches(target)
        self._target = target if is_separate else None
        spec = build_training_spec(spec, self._feature_names, self._target)
        run_result = Pipeline(spec).run_fit(self._add_target(frame, y))
        checks = run_result.summary["checks"]
        if failures := [check["message"] for check in checks if get_outcome(check) == "failed"]:
            raise DataError("the training rows failed a check: " + "; ".join(failures))
        result: Result[Any] = Result(run_result)
        self.pipeline_ = Pipeline(build_prediction_spec(spec)).with_fit(run_result)
        self.summary_, self.audit_ = result.summary, result.audit
        [(_, changes)] = run_result.iter_batch_changes([])
        kept_rows = np.delete(np.arange(len(frame)), changes.dropped_rows)
        if self._target in changes.cell_updates:
            y = result.cleaned[self._target].to_numpy().reshape(-1, *_get_shape(y)[1:])
        elif y is not None and len(changes.dropped_rows):
            y = _safe_indexing(y, kept_rows)
        self._added_names = [column.name for column in changes.added_columns]
        return self._extract_features(result.cleaned, X), y, kept_rows

    def _clean_features(self, X: Any) -> Any:
        check_is_fitted(self, "pipeline_")
        # The target is all missing here, so rules on it judge no row.
        frame = self._add_target(self._to_frame(X, reset=False), None)
        return self._extract_features(self.pipeline_.check(frame).cleaned, X)

    def _to_frame(self, X: Any, *, reset: bool) -> Any:
        if isinstance(X, pl.LazyFrame):
            raise TypeError(append_hint("scikit-learn takes no LazyFrame", "collect() it first"))
        if not isinstance(X, _FRAME_TYPES):
            X = check_array(X, dtype=None, ensure_all_finite=False)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if isinstance(X, _FRAME_TYPES):
            return X
        names = [f"x{index}" for index in range(X.shape[1])] if reset else self._feature_names
        return pd.DataFrame(X, columns=names, copy=False)

    def _add_target(self, frame: Any, y: Any) -> Any:
        if self._target is None:
            return frame
        values = np.full(len(frame), None) if y is None else np.asarray(y).ravel()
        if isinstance(frame, pd.DataFrame):
            return frame.assign(**{self._target: values})
        return frame.with_columns(pl.Series(self._target, pd.Series(values)))

    def _extract_features(self, cleaned: Any, X: Any) -> Any:
        """Remove the target from `cleaned`, and convert it to the container type of `X`."""
        if self._target is not None:
            feature_indices = np.delete(
                np.arange(cleaned.shape[1]), len(self._feature_names)
            ).tolist()
            cleaned = _safe_indexing(cleaned, feature_indices, axis=1)
        if isinstance(X, _FRAME_TYPES):
            return cleaned
        is_homogeneous = cleaned.dtypes.nunique() == 1 and isinstance(
            cleaned.dtypes.iloc[0], np.dtype
        )
        if is_homogeneous or not all(map(pd.api.types.is_numeric_dtype, cleaned.dtypes)):
            return cleaned.to_numpy(copy=True)
        return cleaned.to_numpy(dtype=np.float64, na_value=np.nan)


class OutlierTransformer(TransformerMixin, _BaseCleaner):
    """A transformer that edits cells and adds columns, and never removes a row.

    Args:
        spec: A path, a dict or a `Pipeline`. Its input, outputs and lock are ignored.

    Attributes:
        pipeline_: The fitted `Pipeline` that cleans new rows.
        summary_: The summary of the training run.
        audit_: The audit of the training rows.
        n_features_in_: The number of columns of `X`.
        feature_names_in_: The column names of `X`, if it is a DataFrame.

    Example:
        >>> rule = {"column": "x0", "detector": "iqr", "action": "cap", "reason": "Typo."}
        >>> X = [[float(value)] for value in range(1, 14)]
        >>> transformer = OutlierTransformer({"rules": [rule]}).fit(X)
        >>> transformer.transform([[50.0]]).tolist()
        [[19.0]]
    """

    def __init__(self, spec: SpecLike) -> None:
        self.spec = spec

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the rules on `X`. `y` is ignored."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit the rules on `X` and clean it as training data, ignoring `on_apply`."""
        spec = self._read_spec()
        check_no_drop_rules(spec)
        try:
            return self._fit_clean(spec, X, None, None)[0]
        except SpecError as error:
            columns = [p.column for p in error.problems if isinstance(p, ColumnNotFoundError)]
            if _get_target_name(y) in columns:
                error.hint = (
                    "a transformer receives only X; for a rule on the target, use CleanedEstimator"
                )
            raise

    def transform(self, X: Any) -> Any:
        """Clean `X` with the fitted bounds and statistics."""
        return self._clean_features(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the input feature names, followed by the columns that the rules add."""
        check_is_fitted(self, "pipeline_")
        names = self._feature_names if input_features is None else list(input_features)
        if (
            len(names) != len(self._feature_names)
            or list(getattr(self, "feature_names_in_", names)) != names
        ):
            raise ValueError("input_features is not equal to feature_names_in_")
        return np.array([*names, *self._added_names], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _estimator_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class CleanedEstimator(MetaEstimatorMixin, _BaseCleaner):
    """A meta-estimator that fits `estimator` on the cleaned rows, and predicts for every row.

    Args:
        spec: A path, a dict or a `Pipeline`. Its input, outputs and lock are ignored.
        estimator: The estimator to clone and fit.
        target: The column name of `y` in the rules. The default is the name of its Series or
            only column, or else "y".

    Attributes:
        estimator_: The fitted clone of `estimator`.
        pipeline_: The fitted `Pipeline` that cleans new rows.
        summary_: The summary of the training run.
        audit_: The audit of the training rows.
        n_features_in_: The number of columns of `X`.
        feature_names_in_: The column names of `X`, if it is a DataFrame.

    Example:
        >>> from sklearn.dummy import DummyRegressor
        >>> rule = {"column": "y", "detector": "range", "max": 9, "action": "drop"}
        >>> model = CleanedEstimator({"rules": [rule | {"reason": "Typo."}]}, DummyRegressor())
        >>> model.fit([[1], [2], [3]], [2, 4, 600]).predict([[3]]).tolist()
        [3.0]
    """

    # Weights are requested on `estimator`: this class only routes them.
    __metadata_request__fit: ClassVar = {"sample_weight": UNUSED}
    __metadata_request__score: ClassVar = {"sample_weight": UNUSED}

    def __init__(self, spec: SpecLike, estimator: Any, *, target: str | None = None) -> None:
        self.spec = spec
        self.estimator = estimator
        self.target = target

    @WeightAwareFit
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the rules, and then a clone of `estimator` on the cleaned rows.

        Dropped rows are removed from `X`, `y`, `sample_weight` and each per-row value in `params`.
        """
        check_consistent_length(X, y, sample_weight)
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        params = self._route_params("fit", params)
        target = (self.target or _get_target_name(y)) if _is_one_column(y) else None
        X, y, kept_rows = self._fit_clean(self._read_spec(), X, y, target)
        if not len(kept_rows):
            raise DataError("the rules dropped every training row; audit_ says which rule and why")
        params = adapt_fit_parameters(
            params, self.summary_["rows"]["input"], kept_rows, self._clean_features
        )
        self.estimator_ = clone(self.estimator).fit(X, y, **params)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        mapping = MethodMapping()
        for method in _ROUTED_METHODS:
            mapping.add(caller=method, callee=method)
        return MetadataRouter(owner=self).add(estimator=self.estimator, method_mapping=mapping)

    def _route_params(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        if not get_config()["enable_metadata_routing"]:
            return params
        return dict(process_routing(self, method, **params)["estimator"][method])

    def _call_estimator(self, method: str, X: Any, *arguments: Any, **params: Any) -> Any:
        cleaned, params = self._clean_features(X), self._route_params(method, params)
        return getattr(self.estimator_, method)(cleaned, *arguments, **params)

    @available_if(_estimator_has("predict"))
    def predict(self, X: Any, **params: Any) -> Any:
        return self._call_estimator("predict", X, **params)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Any, **params: Any) -> Any:
        return self._call_estimator("predict_proba", X, **params)

    @available_if(_estimator_has("predict_log_proba"))
    def predict_log_proba(self, X: Any, **params: Any) -> Any:
        return self._call_estimator("predict_log_proba", X, **params)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: Any, **params: Any) -> Any:
        return self._call_estimator("decision_function", X, **params)

    @available_if(_estimator_has("score"))
    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        """Score every row against the uncleaned `y`: cleaning it would bias the score upward."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self._call_estimator("score", X, y, **weights, **params)

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    def __sklearn_tags__(self) -> Any:
        estimator_tags = deepcopy(get_tags(self.estimator))
        return replace(
            super().__sklearn_tags__(),
            estimator_type=estimator_tags.estimator_type,
            target_tags=estimator_tags.target_tags,
            classifier_tags=estimator_tags.classifier_tags,
            regressor_tags=estimator_tags.regressor_tags,
            input_tags=replace(estimator_tags.input_tags, sparse=False, pairwise=False),
        )


def _get_target_name(y: Any) -> str:
    name = next(iter(y.columns), None) if isinstance(y, _FRAME_TYPES) else getattr(y, "name", None)
    return name if isinstance(name, str) and name else "y"


def _get_shape(y: Any) -> tuple[int, ...]:
    return tuple(y.shape if hasattr(y, "shape") else np.asarray(y).shape)


def _is_one_column(y: Any) -> bool:
    return y is not None and not issparse(y) and _get_shape(y)[1:] in ((), (1,))
