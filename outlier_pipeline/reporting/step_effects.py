"""What a step's action did to its flagged cells."""

import numpy as np

from outlier_pipeline.core.column import Floats
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.rules.actions.base import ActionTags, Keep


def get_action_tags(step_result: StepResult) -> ActionTags:
    """Return the tags of the action that ran. Under a lock, `on_apply` replaces it with `keep`."""
    return Keep.tags if step_result.action_name == Keep.name else step_result.step.rule.action.tags


def compute_values_after(step_result: StepResult) -> Floats | None:
    """Return each flagged cell's value after the action, or None if the cells have no values."""
    values, new_values = step_result.values, step_result.new_values
    if values is None or new_values is None:
        return values
    if step_result.actions is None:
        return new_values
    return np.where((step_result.actions == Keep.name).to_numpy(), values, new_values)
