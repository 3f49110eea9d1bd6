"""The actions that change a whole column, never its flagged rows alone."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from outlier_pipeline.core.changes import Change, ReplaceColumn
from outlier_pipeline.core.column import Floats, expand_by_mask
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.options import NonBlankText
from outlier_pipeline.rules.actions.base import (
    Action,
    ActionInput,
    ActionTags,
    TransformParameters,
    check_action_values,
    map_error_rows,
)

_RANGE_RULE_HINT = "handle it in an earlier range rule"


class Transform(Action):
    tags = ActionTags(effect="replace_column", kinds=("number",))
    domain_lower_bound: ClassVar[float] = -np.inf
    """Its domain is every finite value above this one."""

    into: NonBlankText | None = Field(
        None, description="A new column to write, instead of the old one."
    )

    def get_fit_settings(self) -> Mapping[str, str | None]:
        return {"transform": self.name}

    def get_output_template(self) -> str | None:
        return self.into

    @abstractmethod
    def compute_formula(self, values: Floats, parameters: TransformParameters) -> Floats:
        """Return the transformed values as a new array."""

    def check_domain(self, values: Floats) -> None:
        check_action_values(
            np.isinf(values), f"is infinite, outside the domain of {self.name}", _RANGE_RULE_HINT
        )
        outside = values <= self.domain_lower_bound
        if outside.any():
            takes_zero = self.name == "log" and values[outside].min() == 0
            hint = (
                "log1p accepts zero"
                if takes_zero
                else "yeo_johnson accepts zero and negative values"
            )
            check_action_values(
                outside, f"is not above {self.domain_lower_bound:g}, as {self.name} needs", hint
            )

    def transform_values(self, values: Floats, parameters: TransformParameters) -> Floats:
        self.check_domain(values)
        with np.errstate(all="ignore"):
            result = self.compute_formula(values, parameters)
        result += 0.0
        check_action_values(
            ~np.isfinite(result), f"is too extreme for the fitted {self.name}", _RANGE_RULE_HINT
        )
        return result

    def apply(self, flags: ActionInput) -> Sequence[Change]:
        values = flags.column.numbers
        present_mask = flags.scope_mask & ~np.isnan(values)
        result = values[:0]
        if present_mask.any():
            if self.get_fit_scope() and flags.parameters is None:
                raise DataError(f"{self.name} had no value to fit on")
            with map_error_rows(present_mask):
                present = values if present_mask.all() else values[present_mask]
                result = self.transform_values(present, flags.parameters or {})
        name = flags.column.name
        target = self.into and self.into.replace("{column}", name)
        return [ReplaceColumn(name, expand_by_mask(result, present_mask), target)]


class Log(Transform):
    """Replaces the whole column with its natural logarithm."""

    name = "log"
    domain_lower_bound = 0.0

    def compute_formula(self, values: Floats, parameters: TransformParameters) -> Floats:
        return np.log(values)


class Log1p(Transform):
    """Replaces the whole column with the natural logarithm of 1 + x."""

    name = "log1p"
    domain_lower_bound = -1.0

    def compute_formula(self, values: Floats, parameters: TransformParameters) -> Floats:
        return np.log1p(values)
