"""The `checks` block of a spec."""

from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Discriminator, Field, PlainValidator, Tag, WithJsonSchema, field_validator

from outlier_pipeline.core.options import (
    LIST_COERCION,
    SCALAR_SCHEMA,
    STRING_SERIALIZER,
    NameList,
    NonBlankText,
    Options,
    Proportion,
    RowLimit,
)
from outlier_pipeline.rules.detectors.timeseries.sizes import WindowSize, parse_window_size
from outlier_pipeline.spec.expectations import Expectation, parse_expectation
from outlier_pipeline.spec.gx import check_installed

type _Expectation = Annotated[
    Expectation,
    PlainValidator(parse_expectation),
    WithJsonSchema(
        {"type": "object", "properties": {"type": {"type": "string"}}, "required": ["type"]}
    ),
]


def _parse_age(value: object) -> WindowSize:
    text = str(value).strip()
    if text == "0d":
        return WindowSize(text, 0, is_duration=True)
    with suppress(ValueError):
        if (age := parse_window_size(text)).is_duration:
            return age
    raise ValueError("expected a duration, such as 6h, 2d or 1w")


def _get_shape_tag(value: object) -> str:
    return "<collection>" if isinstance(value, dict | list | tuple) else "<scalar>"


type _Age = Annotated[WindowSize, PlainValidator(_parse_age), STRING_SERIALIZER, SCALAR_SCHEMA]
type _DriftLimits = Annotated[
    Annotated[Proportion, Tag("<scalar>")] | Annotated[dict[str, Proportion], Tag("<collection>")],
    Discriminator(_get_shape_tag),
]
type _Schema = Annotated[
    Annotated[Literal["locked"], Tag("<scalar>")] | Annotated[NameList, Tag("<collection>")],
    Discriminator(_get_shape_tag),
]
type CheckName = Literal[
    "min_rows",
    "unique",
    "max_age",
    "schema",
    "max_drift",
    "max_dropped",
    "max_flagged",
    "max_unjudged",
    "max_missing",
    "max_total_change",
    "expectations",
    "suite",
]


class Checks(Options):
    """The limits and expectations whose failure blocks the write."""

    max_dropped: RowLimit | None = Field(None, description="Rows dropped by any rule.")
    max_flagged: RowLimit | None = Field(None, description="Rows flagged by any rule.")
    max_unjudged: RowLimit | None = Field(None, description="Unjudged rows of any one rule.")
    max_missing: dict[str, RowLimit] = Field(
        default_factory=dict, description="Per column, the input rows in which it is missing."
    )
    max_total_change: dict[str, Proportion] = Field(
        default_factory=dict,
        description="Per column, the change in its sum, relative to its sum of absolute values.",
    )
    min_rows: int | None = Field(None, ge=0, description="The minimum number of input rows.")
    unique: Annotated[tuple[NameList, ...], LIST_COERCION] = Field(
        (), description="Columns, or lists of columns, that no two cleaned rows may share."
    )
    max_age: dict[str, _Age] = Field(
        default_factory=dict, description="Per column, the age of its latest date, such as 2d."
    )
    required_schema: _Schema | None = Field(
        None,
        alias="schema",
        description="locked, for the training data's columns and kinds; or the required columns.",
    )
    max_drift: _DriftLimits | None = Field(
        None, description="The distance from the lock's distribution: one limit, or per column."
    )
    per_file: bool = Field(False, description="Apply each limit to each input file.")
    warn: Annotated[tuple[CheckName, ...], LIST_COERCION] = Field(
        (), description="The checks that are reported, and do not fail the run."
    )
    expectations: tuple[_Expectation, ...] = Field(
        (), description="Great Expectations on the cleaned data: each a type and its arguments."
    )
    suite: NonBlankText | None = Field(
        None, description="A Great Expectations suite, as a JSON file."
    )

    @field_validator("expectations", "suite", mode="before")
    @classmethod
    def _check_gx_installed(cls, value: object) -> object:
        if value:
            check_installed()
        return value

    def list_baseline_checks(self) -> list[str]:
        """Return the names of the checks that compare the input with a lock."""
        is_used = {"schema": self.required_schema == "locked", "max_drift": self.max_drift}
        return [name for name in is_used if is_used[name]]

    @property
    def has_expectations(self) -> bool:
        return bool(self.expectations or self.suite)
