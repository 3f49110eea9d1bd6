"""The label, format and schema of an input, without its rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from outlier_pipeline.io.storage.input_location import InputLocation


@dataclass(frozen=True, eq=False, kw_only=True)
class SourceInfo:
    """A picklable copy of the attributes of a `Reader` that have the same names."""

    label: str
    format: str
    header: Sequence[str]
    column_names: list[str]
    is_text_input: bool
    separator: str | None
    empty_frame: pl.DataFrame
    has_common_dialect: bool = True
    input_location: InputLocation | None = None

    def read_head(self) -> pl.DataFrame:
        """Return a frame with the input's schema and no rows."""
        return self.empty_frame
