"""The `exceptions` of a spec: its items as written, and all their entries as one table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from outlier_pipeline.core.options import (
    SCALAR_SCHEMA,
    IsoDate,
    NonBlankText,
    OptionError,
    Options,
    TextList,
)


class Exemption(Options):
    """An inline entry of `exceptions`: a decision that replaces a rule's action on a row."""

    key: TextList = Field(description="The row's key; a list, where the key has several columns.")
    rule: NonBlankText | None = Field(None, description="The rule's name. Default: every rule.")
    column: NonBlankText | None = Field(None, description="The cell that it concerns.")
    value: Annotated[NonBlankText, SCALAR_SCHEMA] | None = Field(
        None, description="It applies only while the cell has this value."
    )
    decision: Literal["keep", "drop", "replace"] = Field("keep", description="What to do.")
    corrected_value: NonBlankText | None = Field(None, description="The value for replace.")
    reason: NonBlankText = Field(description="The justification, recorded in the audit.")
    by: NonBlankText | None = Field(None, description="The reviewer, recorded in the audit.")
    until: IsoDate | None = Field(None, description="The last day on which it applies.")

    @model_validator(mode="after")
    def _check_corrected_value(self) -> Self:
        if self.decision == "replace" and self.corrected_value is None:
            raise OptionError("decision", "the decision replace requires corrected_value")
        if self.decision != "replace" and self.corrected_value is not None:
            raise OptionError("corrected_value", "corrected_value requires the decision replace")
        return self


def _get_item_tag(item: Any) -> str:
    return "file" if isinstance(item, str) else "entry"


def _expand_path_shorthand(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


type _ExemptionItem = Annotated[
    Annotated[Exemption, Tag("entry")] | Annotated[NonBlankText, Tag("file")],
    Discriminator(_get_item_tag),
]
type ExemptionItems = Annotated[
    tuple[_ExemptionItem, ...],
    BeforeValidator(_expand_path_shorthand, json_schema_input_type=str | list[Exemption | str]),
]
"""Inline entries, and the paths of review files."""


@dataclass(frozen=True)
class ReviewFileInfo:
    item_index: int
    """Its index in `exceptions`."""
    label: str
    sha256: str | None


@dataclass(frozen=True, eq=False)
class ExemptionTable:
    """The decided entries of all items of `exceptions`, in order.

    Attributes:
        entries: `entry_index`, `item_index` and `is_expired`; the normalized values of the key in
            "0", "1" and so on; the other fields of `Exemption`, except `until`, as text; and
            `value` and `corrected_value` parsed, with the suffixes `_number` and `_date`.
        files: The review files among the items.
    """

    entries: pl.DataFrame = field(default_factory=pl.DataFrame)
    files: Sequence[ReviewFileInfo] = ()

    @property
    def has_active_entries(self) -> bool:
        return bool(self.entries.height) and not self.entries["is_expired"].all()
