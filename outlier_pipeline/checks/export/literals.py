"""Maps group keys and text constants to their values in a frame that pandas has loaded."""

from collections import defaultdict
from itertools import chain
from typing import Any

import polars as pl

from outlier_pipeline.checks.export.conditions import UnsupportedExportError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.core.keys import normalize_keys
from outlier_pipeline.io.parsing.typed_columns import cast_to_text, is_text_dtype

# `pandas.read_csv` reads these as missing, even in a text column.
_PANDAS_NA_VALUES = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "#N/A", "<NA>"}


def map_keys_to_values(
    cells: pl.Series, *, is_text_input: bool, missing_markers: tuple[str, ...]
) -> dict[str | None, list[Any]]:
    """Return the values of the distinct `cells` by group key, where None means missing.

    A text file can be loaded with or without type inference, so its keys get both values.
    """
    if is_text_dtype(cells.dtype):
        cells = texts = cells.cast(pl.String)
    elif cells.dtype.is_integer() or cells.dtype in (pl.Float64, pl.Boolean):
        texts = cast_to_text(cells)
    else:
        raise UnsupportedExportError(f"a condition cannot match {quote_text(cells.name)}")
    keys = normalize_keys(texts)
    keys = keys.set(keys.is_in(list(missing_markers)).fill_null(False), None)
    representations = [(cells.fill_nan(None) if cells.dtype.is_float() else cells).to_list()]
    if is_text_input:
        representations.append(_parse_like_pandas(cells))
    values_by_key: defaultdict[str | None, list[Any]] = defaultdict(list)
    keys_by_value: dict[Any, str | None] = {}
    for key, value in chain(*(zip(keys, values, strict=True) for values in representations)):
        if value not in keys_by_value:
            keys_by_value[value] = key
            values_by_key[key].append(value)
        elif keys_by_value[value] != key:
            pair = " from ".join(quote_text(text or "") for text in (keys_by_value[value], key))
            raise UnsupportedExportError(
                f"pandas cannot distinguish {pair} in {quote_text(cells.name)}"
            )
    return dict(values_by_key)


def _parse_like_pandas(cells: pl.Series) -> list[Any]:
    nonmissing = cells.set(cells.is_in([*_PANDAS_NA_VALUES, ""]).fill_null(False), None)
    normalized = nonmissing.str.strip_chars().str.to_lowercase()
    for values in (
        normalized.cast(pl.Int64, strict=False),
        normalized.cast(pl.Float64, strict=False),
        normalized.replace_strict({"true": True, "false": False}, default=None),
    ):
        if (
            values.null_count() == nonmissing.null_count()
            and values.cast(pl.Float64).is_finite().all()
        ):
            return values.to_list()
    return nonmissing.to_list()
