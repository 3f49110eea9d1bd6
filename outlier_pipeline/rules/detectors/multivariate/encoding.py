"""Encodes a column as one or two features, before scaling."""

import json
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from outlier_pipeline.core.column import MICROSECONDS_PER_DAY, Column, Floats, Indices
from outlier_pipeline.core.errors import InvalidValueError
from outlier_pipeline.core.options import Options, PositiveNumber
from outlier_pipeline.rules.detectors.multivariate.array_validation import (
    Arrays,
    check_lock_array,
    get_validated_array,
)

type RowSelector = Indices | slice


class CyclicEncoding(Options):
    cyclic: PositiveNumber = Field(description="The period: 7 for weekdays. For dates, in days.")


def _validate_encoding(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    """Report one error instead of one for each member of the union."""
    try:
        return handler(value)
    except ValidationError:
        raise InvalidValueError("expected log, or a period such as {cyclic: 7}") from None


type FeatureEncoding = Annotated[Literal["log"] | CyclicEncoding, WrapValidator(_validate_encoding)]


def get_text_values(column: Column, rows: RowSelector) -> pl.Series:
    assert column.text is not None
    return column.text[rows].cast(pl.String).alias("text")


class FrequencyEncoder:
    """The count of each text, most frequent first. A text that is not in `counts` has count 1."""

    def __init__(self, counts: dict[str, int]) -> None:
        self.counts = counts
        self._texts = pl.Series(list(counts), dtype=pl.String)
        self._rarities = pl.Series(-np.log(np.fromiter(counts.values(), np.float64)))

    @classmethod
    def from_values(cls, values: pl.Series) -> FrequencyEncoder:
        counts = values.value_counts().filter(pl.col("count") > 1)
        return cls(dict(counts.sort("count", "text", descending=[True, False]).iter_rows()))

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str) -> FrequencyEncoder:
        try:
            counts = json.loads(get_validated_array(arrays, name, None, dtype=np.uint8).tobytes())
        except ValueError, RecursionError:
            counts = None
        check_lock_array(isinstance(counts, dict), name)
        check_lock_array(all(type(n) is int and 0 < n < 2**53 for n in counts.values()), name)
        return cls(counts)

    def to_array(self) -> NDArray[np.uint8]:
        # In an array of fixed-width text, one long cell would set the size of all.
        return np.frombuffer(json.dumps(self.counts).encode(), np.uint8)

    def compute_rarity(self, values: pl.Series) -> Floats:
        return values.replace_strict(
            self._texts, self._rarities, default=0.0, return_dtype=pl.Float64
        ).to_numpy()


def count_features(encoding: FeatureEncoding | FrequencyEncoder | None) -> int:
    return 2 if isinstance(encoding, CyclicEncoding) else 1


@np.errstate(all="ignore")
def encode_column(
    column: Column, encoding: FeatureEncoding | FrequencyEncoder | None, rows: RowSelector
) -> list[Floats]:
    """Return the unscaled features of `rows` of `column` under `encoding`."""
    if isinstance(encoding, FrequencyEncoder):
        return [encoding.compute_rarity(get_text_values(column, rows))]
    values = column.numbers[rows]
    if isinstance(encoding, CyclicEncoding):
        unit = MICROSECONDS_PER_DAY if column.column_type.kind == "date" else 1
        period = encoding.cyclic * unit
        angle: Floats = np.nan_to_num(values % period / period) * (2 * np.pi)
        # Rounding makes sin(π) exactly zero, so that a constant feature stays constant.
        return list(np.array([np.cos(angle), np.sin(angle)]).round(12))
    return [np.log(np.maximum(values, 0)) if encoding == "log" else values]
