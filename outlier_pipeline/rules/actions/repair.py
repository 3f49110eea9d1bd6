from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl
from pydantic import Field

from outlier_pipeline.core.changes import Change, SetCells
from outlier_pipeline.core.column import build_null_texts
from outlier_pipeline.rules.actions.base import Action, ActionInput, ActionTags, check_action_values
from outlier_pipeline.rules.actions.precision import round_to_column_precision
from outlier_pipeline.rules.detectors.base import Detections


class Repair(Action):
    """Writes the corrected value where the detector is confident of it."""

    name = "repair"
    tags = ActionTags(effect="set_cells", required_outputs=frozenset({"repair"}))

    fallback: Literal["keep", "set_null", "impute"] = Field(
        "keep", description="For the other flagged cells. impute writes the expected value."
    )

    def apply(self, flags: ActionInput) -> Sequence[Change]:
        detections = flags.detections
        if not len(detections.flagged_rows):
            return []
        assert detections.repairable_mask is not None
        masks = {self.name: detections.repairable_mask, self.fallback: ~detections.repairable_mask}
        return [
            _build_change(flags, detections.filter_rows(mask), action_name)
            for action_name, mask in masks.items()
            if action_name != "keep" and mask.any()
        ]


def _build_change(flags: ActionInput, detections: Detections, action_name: str) -> SetCells:
    rows, values = detections.flagged_rows, detections.expected
    assert values is not None
    if action_name == "set_null":
        is_text = isinstance(values, pl.Series)
        values = build_null_texts(len(rows)) if is_text else np.full(len(rows), np.nan)
    elif not isinstance(values, pl.Series):
        values = round_to_column_precision(values, flags.column.column_type)
        problem = "cannot be replaced: the column cannot hold the expected value"
        check_action_values(~np.isfinite(values), problem, "use set_null", rows)
    return SetCells(flags.column.name, rows, values, action_name)
