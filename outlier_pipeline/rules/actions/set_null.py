from collections.abc import Sequence

import numpy as np

from outlier_pipeline.core.changes import Change, SetCells
from outlier_pipeline.rules.actions.base import Action, ActionInput, ActionTags


class SetNull(Action):
    """Empties the cell."""

    name = "set_null"
    tags = ActionTags(effect="set_cells")

    def apply(self, flags: ActionInput) -> Sequence[Change]:
        rows = flags.detections.flagged_rows
        return [SetCells(flags.column.name, rows, np.full(len(rows), np.nan), self.name)]
