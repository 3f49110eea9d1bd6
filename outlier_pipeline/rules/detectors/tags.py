"""What the engine, the spec and the reports may know about a detector."""

from dataclasses import dataclass
from typing import Literal

from outlier_pipeline.core.column import Kind

type RowContext = Literal["none", "equal_values", "group", "ordered_group"]
"""The other rows that a result depends on, which must be in the same sample:

- `none`: no other row, so the input can be streamed;
- `equal_values`: the rows of its group with the same values in the rule's columns;
- `group`: its whole group;
- `ordered_group`: its whole group, in the order of `order_by`.
"""
type DetectorOutput = Literal[
    "bounds", "score", "local_median", "expected", "repair", "constraint", "gap_start"
]
"""What a detector provides besides the flagged rows:

- `bounds`: `lower` and `upper` in the column's units, which `cap` and `side` need;
- `score`: `score`, and `all_scores` on request;
- `local_median`: `expected` holds the median around each flagged cell, for `impute` only;
- `expected`: `expected` holds a predicted or corrected value, which the audit shows;
- `repair`: `repairable_mask` marks the expected values that are certain enough to write;
- `constraint`: `Detector.get_constraint` states the rule without any code;
- `gap_start`: a flag is the end of a gap in a column of times, which starts at `gap_start`.
"""


@dataclass(frozen=True, kw_only=True)
class DetectorTags:
    kinds: tuple[Kind, ...] = ("number",)
    """The column kinds that it accepts. With only `text`, every column is given as its text."""
    text_view: Literal["trimmed", "untrimmed"] = "trimmed"
    """With only the kind `text`: whether it reads the whitespace around a cell."""
    column_mode: Literal["each", "joint", "optional"] = "each"
    """One fit per column; one fit for all the columns; or `each` with no column required."""
    granularity: Literal["cell", "row"] = "cell"
    """What a flag concerns. A joint detector of cells sets `Detections.column_indices`."""
    row_context: RowContext = "none"
    outputs: frozenset[DetectorOutput] = frozenset()
    category: Literal["missing_value", "constraint", "statistical"] = "statistical"
    """What a flag means, for advice: no value, an impossible value, or an unusual one."""
    missing_policy: Literal["skip", "include"] = "skip"
    accepts_missing_auxiliary: bool = False
    """It also evaluates the rows in which one of its auxiliary columns is missing."""
    invalid_policy: Literal["error", "include", "flag"] = "error"
    """For cells that are not of the column's kind. After `flag`, later rules skip them."""
    is_report_only: bool = False
    """A flag marks an event and not a wrong value, so the only action is `keep`."""
    requires_fit: bool = True
    fits_on_sample: bool = False
    """Its fit depends only on the rows that `Detector.select_fit_rows` selects."""
    stores_training_rows: bool = False
    accepts_unfiltered_rows: bool = False
    """Detecting on ineligible rows, even missing ones, is harmless and faster than a copy."""
    assumes_normality: bool = False
    """Its fit has a mean in `low` and a standard deviation in `low_step`."""

    @property
    def flags_missing_cells(self) -> bool:
        return self.category == "missing_value" and self.missing_policy == "include"
