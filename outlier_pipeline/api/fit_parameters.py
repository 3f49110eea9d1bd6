"""The `fit` parameters that `CleanedEstimator` forwards to its estimator."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import wraps
from types import MethodType
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

# Validation data and per-feature or per-class values, whose length can equal the row count.
_NOT_PER_ROW = re.compile(
    r"(^|_)(val|valid|validation|eval|features?|classes|callbacks|class_weight)(_|$)|_init$"
)


def adapt_fit_parameters(
    params: Mapping[str, Any],
    row_count: int,
    kept_rows: np.ndarray,
    clean_features: Callable[[Any], Any],
) -> dict[str, Any]:
    """Select `kept_rows` of each per-row parameter, and clean the validation features."""

    def adapt_value(name: str, value: Any) -> Any:
        if value is None:
            return None
        if name == "X_val":
            return clean_features(value)
        if name == "eval_set" and isinstance(value, list | tuple):
            if isinstance(value, tuple) and not isinstance(value[0], tuple):
                return (clean_features(value[0]), *value[1:])
            return [
                adapt_value(name, tuple(pair) if isinstance(pair, list) else pair) for pair in value
            ]
        if _NOT_PER_ROW.search(name.rpartition("__")[2]) or _get_length(value) != row_count:
            return value
        return _safe_indexing(value, kept_rows)

    return {name: adapt_value(name, value) for name, value in params.items()}


def _get_length(value: Any) -> int | None:
    if isinstance(value, list | tuple):
        return len(value)
    return next(iter(getattr(value, "shape", ())), None)


class WeightAwareFit:
    """A `fit` method whose signature lists `sample_weight` only if `self.estimator`'s does.

    Meta-estimators such as `BaggingRegressor` read the signature to decide whether to pass weights.
    """

    def __init__(self, method: Callable[..., Any]) -> None:
        @wraps(method)
        def fit_unweighted(*args: Any, **kwargs: Any) -> Any:
            return method(*args, **kwargs)

        signature = inspect.signature(method)
        parameters = [p for p in signature.parameters.values() if p.name != "sample_weight"]
        fit_unweighted.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        self._weighted, self._unweighted = method, fit_unweighted

    def __get__(self, instance: Any, owner: type | None = None) -> Callable[..., Any]:
        if instance is None:
            return self._weighted
        takes_weights = has_fit_parameter(instance.estimator, "sample_weight")
        return MethodType(self._weighted if takes_weights else self._unweighted, instance)
