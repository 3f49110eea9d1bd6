"""Selects and replaces rows of Arrow arrays, without changing their type."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise, starmap

import numpy as np
import polars as pl
import pyarrow as pa

from outlier_pipeline.core.column import Indices
from outlier_pipeline.io.formats.passthrough.conversion import map_child_types


def take_rows(arrays: Sequence[pa.ChunkedArray], rows: Indices) -> list[pa.ChunkedArray]:
    """`rows` is ascending, so each chunk is read on its own and none is concatenated."""

    @cache
    def get_indices(start: int, stop: int) -> pa.Array:
        first, last = np.searchsorted(rows, [start, stop])
        return _convert_indices(rows[first:last] - start)

    results = []
    for array in arrays:
        bounds = pairwise(accumulate(map(len, array.chunks), initial=0))
        pairs = zip(array.chunks, starmap(get_indices, bounds), strict=True)
        chunks = [_take_from_chunk(chunk, indices) for chunk, indices in pairs if len(indices)]
        results.append(pa.chunked_array(chunks, array.type))
    return results


def _convert_indices(rows: Indices) -> pa.Array:
    """`pa.array` would import pandas."""
    return pl.Series(rows).to_arrow()


def _take_from_chunk(chunk: pa.Array, indices: pa.Array) -> pa.Array:
    try:
        return chunk.take(indices)
    except pa.ArrowNotImplementedError:
        # Every type can be sliced and concatenated, including those without a `take` kernel.
        rows = np.from_dlpack(indices)
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        return pa.concat_arrays([chunk.slice(run[0], len(run)) for run in runs])


def replace_rows(array: pa.ChunkedArray, rows: Indices, values: pa.Array) -> pa.ChunkedArray:
    order = np.arange(len(array))
    order[rows] = np.arange(len(array), len(array) + len(rows))
    combined = pa.concat_arrays([*array.chunks, values])
    return pa.chunked_array([_take_from_chunk(combined, _convert_indices(order))])


def decode_dictionary(array: pa.ChunkedArray, dtype: pa.DataType) -> pa.ChunkedArray:
    """Undoes the dictionary encoding in which a reader may return a string column of `dtype`."""
    if array.type == dtype:
        return array
    return array.cast(array.type.value_type).cast(dtype)


def compact_dictionary(array: pa.ChunkedArray, dtype: pa.DataType) -> pa.ChunkedArray:
    """Removes the values that only dropped rows used, unless they are categories of `dtype`."""
    if pa.types.is_dictionary(dtype) or not pa.types.is_dictionary(array.type):
        return array
    chunks = []
    for chunk in array.chunks:
        if _uses_whole_dictionary(chunk):
            chunks.append(chunk)
            continue
        used = chunk.indices.dictionary_encode()
        values = chunk.dictionary.take(used.dictionary)
        chunks.append(pa.DictionaryArray.from_arrays(used.indices, values, safe=False))
    return pa.chunked_array(chunks, array.type)


def _uses_whole_dictionary(chunk: pa.DictionaryArray) -> bool:
    """A fast sufficient test, which is false for any chunk with nulls."""
    if chunk.null_count:
        return False
    indices: np.ndarray = np.from_dlpack(chunk.indices)
    return bool(np.bincount(indices, minlength=len(chunk.dictionary)).all())


def materialize_views(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """Copies string and binary views, at any depth, to offsets. Other arrays are returned as is."""
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    found = []

    def replace_views(dtype: pa.DataType) -> pa.DataType:
        if isinstance(dtype, pa.BaseExtensionType | pa.UnionType | pa.RunEndEncodedType):
            return dtype
        if dtype in views:
            found.append(dtype)
            return views[dtype]
        return map_child_types(dtype, replace_views)

    dtype = replace_views(array.type)
    return array.cast(dtype) if found else array
