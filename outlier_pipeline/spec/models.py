"""The models of a validated spec."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal, get_args

from pydantic import Field, InstanceOf

from outlier_pipeline.core.column import Kind
from outlier_pipeline.core.options import (
    NameList,
    NonBlankText,
    Options,
    RowLimit,
)
from outlier_pipeline.rules.actions.base import Action
from outlier_pipeline.rules.detectors.base import Detector
from outlier_pipeline.rules.detectors.tags import RowContext
from outlier_pipeline.rules.sql import Expression, Sql
from outlier_pipeline.spec.checks import Checks
from outlier_pipeline.spec.document import SpecDocument, SpecPath
from outlier_pipeline.spec.exemptions import ExemptionItems, ExemptionTable
from outlier_pipeline.spec.io_options import Input, InputField, OutputField


class RuleOptions(Options):
    """The keys of a rule that belong to neither its detector nor its action."""

    name: NonBlankText | None = Field(None, description="Names the rule in the audit.")
    column: NonBlankText | None = Field(None, description="The column that the rule tests.")
    columns: NameList | None = Field(None, description="A list of columns, numeric or all.")
    excluded: NameList = Field((), alias="except", description="Excluded from numeric or all.")
    reason: NonBlankText = Field(description="The justification, recorded in the audit.")
    where: Sql | None = Field(None, description="Other rows are neither fitted on nor judged.")
    fit_where: Sql | None = Field(None, description="Fit on these rows only, and test all.")
    group_by: NameList = Field((), description="Fit each group separately.")
    order_by: NonBlankText | None = Field(None, description="Sort key. Default: file order.")
    min_group_size: int = Field(10, ge=1, description="The minimum value count of a group.")
    small_groups: Literal["skip", "overall"] = Field(
        "skip", description="Leave small groups unjudged, or test them with the overall fit."
    )
    side: Literal["both", "upper", "lower"] = Field("both", description="The side to flag.")
    max_flagged: RowLimit | None = Field(None, description="The limit on flagged rows.")
    severity: Literal["error", "warn"] = Field(
        "error", description="With warn, exceeding max_flagged is reported and fails nothing."
    )
    flag_column: NonBlankText | None = Field(None, description="Adds a true/false column.")
    score_column: NonBlankText | None = Field(None, description="Adds a column of scores.")
    on_apply: Literal["keep"] | None = Field(None, description="The action under a lock.")


class Rule(RuleOptions):
    """A validated rule: its options, its detector and its action."""

    index: int
    label: str
    """`name`, or a generated default."""
    detector: InstanceOf[Detector]
    action: InstanceOf[Action]
    named_columns: tuple[str, ...] | None
    """None for `columns: numeric` and `columns: all`."""

    @property
    def selects_all_columns(self) -> bool:
        return self.named_columns is None and self.columns == ("all",)

    @property
    def has_detector(self) -> bool:
        return self.detector.name is not None

    @property
    def fits_groups(self) -> bool:
        """Whether its detector or its action is fitted per group."""
        return self.detector.tags.requires_fit or self.action.get_fit_scope() == "group"

    @property
    def fits_transform(self) -> bool:
        return self.action.get_fit_scope() == "column"

    @property
    def is_transform(self) -> bool:
        return self.action.tags.effect == "replace_column"

    @property
    def drops_rows(self) -> bool:
        return self.action.tags.effect == "drop_rows"

    @property
    def writes_values(self) -> bool:
        """Whether its action writes values, to its own columns or to a new one."""
        return self.action.tags.effect in ("set_cells", "replace_column")

    @property
    def edits_cells(self) -> bool:
        """Whether it changes its own columns."""
        return self.writes_values and self.action.get_output_template() is None

    @property
    def row_context(self) -> RowContext:
        """The wider of its detector's and its action's."""
        contexts = (self.detector.tags.row_context, self.action.get_row_context())
        return max(contexts, key=get_args(RowContext.__value__).index)

    @property
    def accepted_kinds(self) -> tuple[Kind, ...]:
        action_kinds = self.action.get_accepted_kinds()
        return tuple(kind for kind in self.detector.get_accepted_kinds() if kind in action_kinds)

    @property
    def reads_text(self) -> bool:
        """Whether it is given its columns as text, whatever their kind."""
        return self.detector.get_accepted_kinds() == ("text",)

    @property
    def auxiliary_columns(self) -> dict[str, str | Expression]:
        """What its detector and its action read besides its own columns, by option name."""
        ordering = {} if self.order_by is None else {"order_by": self.order_by}
        return {
            **self.detector.get_auxiliary_columns(),
            **self.action.get_auxiliary_columns(),
            **ordering,
        }

    @property
    def needs_exact_digits(self) -> bool:
        """Whether it matches or writes an integer that is too long for a float."""
        return self.detector.needs_exact_digits() or self.action.needs_exact_digits()

    @property
    def is_joint(self) -> bool:
        """Whether one fit covers all its columns."""
        return self.detector.tags.column_mode == "joint"

    @property
    def flags_rows(self) -> bool:
        """Whether a flag concerns all its columns together, not one cell."""
        return self.detector.tags.granularity == "row"

    def get_spec_path(self, *keys: str | int) -> SpecPath:
        return ("rules", self.index, *keys)


class Settings(Options):
    """The top-level keys of a spec, except `rules`."""

    version: Literal["1"] = "1"
    input: InputField = Field(
        default_factory=Input.model_construct, description="A path, or path with options."
    )
    output: OutputField | None = Field(None, description="The cleaned data.")
    audit: NonBlankText | None = Field(None, description="The audit: .csv, .parquet or .jsonl.")
    report: NonBlankText | None = Field(None, description="An HTML report of the run.")
    lock: NonBlankText | None = Field(None, description="A saved fit to use instead of refitting.")
    key: NameList = Field((), description="The columns that identify each row in the audit.")
    derive: dict[str, Sql] = Field(
        default_factory=dict, description="Columns computed for the rules, and never written."
    )
    exceptions: ExemptionItems = Field((), description="Decisions on rows, or review files.")
    checks: Checks | None = Field(None, description="Limits that block the write if exceeded.")


@dataclass(frozen=True, eq=False)
class Spec:
    """A validated spec, with the `document` that maps its keys to source locations."""

    settings: Settings
    rules: tuple[Rule, ...]
    document: SpecDocument
    as_of: date | None = None
    """The date of one run. `execution.binding` sets it when the run starts."""
    exemptions: ExemptionTable | None = None
    """The entries of `exceptions` for one run. `execution.binding` sets them if they are None."""

    def get_exemptions(self) -> ExemptionTable:
        assert self.exemptions or not self.settings.exceptions, "bind_spec was not called"
        return self.exemptions or ExemptionTable()

    def list_review_paths(self) -> dict[int, Path]:
        """Return the review files, by their index in `exceptions`."""
        return {
            index: self.resolve_path(item, "exceptions", index)
            for index, item in enumerate(self.settings.exceptions)
            if isinstance(item, str)
        }

    @property
    def today(self) -> date:
        return self.as_of or date.today()

    def expand_variables(self, text: str, *spec_path: str | int) -> str:
        return self.document.expand_variables(text, spec_path)

    def resolve_path(self, path: str, *spec_path: str | int) -> Path:
        return self.document.resolve_path(path, spec_path)
