"""Box-Cox and Yeo-Johnson: λ by maximum likelihood, then standardized.

The textbook formula raises large values to the power λ and subtracts 1, which loses every digit
that distinguishes them. Standardizing cancels any shift and scale, so the powers here are taken
relative to a `pivot` among the logarithms, which keeps the digits and gives the same result.
"""

from abc import abstractmethod
from typing import Literal

import numpy as np

from outlier_pipeline.core.column import Floats
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.rules.actions.base import TransformParameters
from outlier_pipeline.rules.actions.transforms import Transform

# exp() of this, squared and summed over any number of rows, is still finite.
_MAX_EXP_ARGUMENT = 300.0
_MAX_LAMBDA = 1e6


def _compute_box_cox(logs: Floats, exponent: float) -> Floats:
    """(x**λ - 1) / λ, from log x."""
    return logs if exponent == 0 else np.expm1(exponent * logs) / exponent


class PowerTransform(Transform):
    def get_fit_scope(self) -> Literal["column"]:
        return "column"

    @abstractmethod
    def compute_logs(self, values: Floats) -> Floats:
        """Return increasing logarithms whose sum, times λ - 1, is the log of the Jacobian."""

    @abstractmethod
    def compute_power(self, logs: Floats, exponent: float, pivot: float) -> Floats:
        """The transform, up to a shift and a factor that depend on λ and the pivot alone."""

    def compute_pivot(self, logs: Floats) -> float:
        return float(logs.mean())

    def fit_column(self, values: Floats) -> TransformParameters:
        from scipy.optimize import minimize_scalar

        # Real columns repeat their values, so each distinct one is raised to the power once.
        distinct, counts = np.unique(values, return_counts=True)
        logs, weights = self.compute_logs(distinct), counts / len(values)
        if len(values) < 3 or logs[0] == logs[-1]:
            raise DataError(f"{self.name} needs at least 3 values to fit on, not all the same")
        pivot = self.compute_pivot(logs)
        offset = float((logs * weights).sum()) - pivot

        def compute_moments(exponent: float) -> tuple[float, float]:
            powers = self.compute_power(logs, exponent, pivot)
            mean = float((powers * weights).sum())
            return mean, float(np.sqrt((np.square(powers - mean) * weights).sum()))

        def compute_negative_log_likelihood(exponent: float) -> float:
            return float(np.log(compute_moments(exponent)[1])) - exponent * offset

        max_exponent = min(_MAX_EXP_ARGUMENT / np.abs(logs - pivot).max(), _MAX_LAMBDA)
        with np.errstate(all="ignore"):
            optimum = minimize_scalar(
                compute_negative_log_likelihood,
                bounds=(-max_exponent, max_exponent + 2),
                options={"xatol": 1e-9},
            )
            mean, std = compute_moments(optimum.x)
        if not 0 < std < np.inf:
            message = f"the range of the values is too wide for {self.name}"
            raise DataError(message, hint="handle the extreme values in an earlier range rule")
        return {"lambda": float(optimum.x), "pivot": pivot, "mean": mean, "std": std}

    def compute_formula(self, values: Floats, parameters: TransformParameters) -> Floats:
        powers = self.compute_power(
            self.compute_logs(values), parameters["lambda"], parameters["pivot"]
        )
        return (powers - parameters["mean"]) / parameters["std"]


class BoxCox(PowerTransform):
    """Replaces a whole column of positive values with its standardised Box-Cox transform."""

    name = "box_cox"
    domain_lower_bound = 0.0

    def compute_logs(self, values: Floats) -> Floats:
        return np.log(values)

    def compute_power(self, logs: Floats, exponent: float, pivot: float) -> Floats:
        return _compute_box_cox(logs - pivot, exponent)


class YeoJohnson(PowerTransform):
    """Replaces the whole column with its standardised Yeo-Johnson transform."""

    name = "yeo_johnson"

    def compute_logs(self, values: Floats) -> Floats:
        return np.copysign(np.log1p(np.abs(values)), values)

    def compute_pivot(self, logs: Floats) -> float:
        # With both signs the values surround 0, where the branches join and no digit is lost.
        return 0.0 if logs[0] < 0 < logs[-1] else super().compute_pivot(logs)

    def compute_power(self, logs: Floats, exponent: float, pivot: float) -> Floats:
        # Negative values are the mirror image of positive ones, with 2 - λ for λ.
        if pivot < 0:
            return -self.compute_power(-logs, 2 - exponent, -pivot)
        powers = _compute_box_cox(np.maximum(logs, 0) - pivot, exponent)
        if (negative := logs < 0).any():
            powers[negative] -= _compute_box_cox(-logs[negative], 2 - exponent) * np.exp(
                -exponent * pivot
            )
        return powers
