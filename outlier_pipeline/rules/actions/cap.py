from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from outlier_pipeline.core.changes import Change, SetCells
from outlier_pipeline.rules.actions.base import Action, ActionInput, ActionTags, check_action_values
from outlier_pipeline.rules.actions.precision import round_to_column_precision
from outlier_pipeline.rules.detectors.base import Detections, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags
from outlier_pipeline.rules.detectors.univariate.fences import build_masked_text


class Cap(Action):
    """Replaces the value with the nearest bound, rounded inwards."""

    name = "cap"
    tags = ActionTags(
        effect="set_cells", kinds=("number", "date"), required_outputs=frozenset({"bounds"})
    )

    def fit_groups(
        self, sample: Sample, fit: Fit, tags: DetectorTags, detect: Callable[[Sample], Detections]
    ) -> Fit:
        """Exclude the groups that rounding would make constant: among zeros, 0.7 rounds to 0."""
        if "inner_low" not in fit.stats.columns:
            return fit
        low, high, column_type = fit["inner_low"], fit["inner_high"], sample.columns[0].column_type
        flattens = (round_to_column_precision(high, column_type, -1) <= low) | (
            round_to_column_precision(low, column_type, 1) >= high
        )
        cause = build_masked_text(
            flattens,
            "a cap would make the column constant, since nearly all values are the same; "
            "exclude that value with where",
        )
        return replace(fit, stats=fit.stats.with_columns(cause=fit.stats["cause"].fill_null(cause)))

    def apply(self, flags: ActionInput) -> Sequence[Change]:
        column, rows = flags.column, flags.detections.flagged_rows
        lower, upper = (
            np.broadcast_to(np.nan, len(rows)) if bound is None else bound
            for bound in (flags.detections.lower, flags.detections.upper)
        )
        capped = np.where(
            column.numbers[rows] < lower,
            round_to_column_precision(lower, column.column_type, 1),
            round_to_column_precision(upper, column.column_type, -1),
        )
        invalid_mask = ~np.isfinite(capped) | (capped < lower) | (capped > upper)
        problem = "cannot be capped: the column can hold no value within the bounds"
        check_action_values(invalid_mask, problem, "widen the bounds, or use set_null", rows)
        return [SetCells(column.name, rows, capped, self.name)]
