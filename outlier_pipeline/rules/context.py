"""What a rule needs from outside the spec and the input. The engine itself does no I/O."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import polars as pl
from pydantic import Field

from outlier_pipeline.core.options import NonBlankText, Options


class ReferenceColumn(Options):
    """One column of a reference table."""

    path: NonBlankText = Field(description="A file in any input format, relative to the spec.")
    column: NonBlankText = Field(description="The column that holds the values.")


@dataclass(frozen=True, eq=False)
class RunContext:
    as_of: date
    """The date that `today` stands for."""
    reference_values: Mapping[str, pl.Series]
    """The text of each of `Detector.get_references`, by option name."""
