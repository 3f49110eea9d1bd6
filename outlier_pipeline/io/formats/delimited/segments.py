"""Concatenates and replaces byte spans."""

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Indices

type BytesLike = bytes | memoryview

# For fewer or longer spans, Python slicing is faster than PyArrow, which copies twice.
_MIN_ARROW_SPANS = 5000
_MAX_ARROW_SPAN_BYTES = 512


def replace_spans(
    data: bytes, length: int, starts: Indices, stops: Indices, texts: pl.Series
) -> BytesLike:
    """Return `data[:length]` with each of the ascending spans replaced by its entry of `texts`."""
    suffixes = pl.concat([texts, pl.Series([""])])
    return join_spans(data, np.append(0, stops), np.append(starts, length), suffixes)


def join_spans(
    data: bytes, starts: Indices, stops: Indices, suffixes: pl.Series | None = None
) -> BytesLike:
    """Concatenate the ascending spans of `data`, each followed by its entry of `suffixes`."""
    span_count = len(starts)
    if span_count < max(_MIN_ARROW_SPANS, len(data) // _MAX_ARROW_SPAN_BYTES):
        view = memoryview(data)
        chunks: list[BytesLike] = [b""] * (2 * span_count)
        chunks[::2] = [view[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]
        if suffixes is not None:
            chunks[1::2] = suffixes.cast(pl.Binary).to_list()
        return b"".join(chunks)

    import pyarrow as pa

    boundaries = np.column_stack([starts, stops]).ravel()
    buffers = [None, pa.py_buffer(boundaries), pa.py_buffer(data)]
    segments = pa.Array.from_buffers(pa.large_binary(), 2 * span_count - 1, buffers)
    order = np.arange(0, 2 * span_count, 2)
    if suffixes is not None:
        order = np.column_stack([order, len(segments) + np.arange(span_count)]).ravel()
        texts = suffixes.cast(pl.Binary).to_arrow(compat_level=pl.CompatLevel.oldest())
        segments = pa.concat_arrays([segments, texts])
    # pa.array() would import pandas.
    joined = segments.take(
        pa.Array.from_buffers(pa.int64(), len(order), [None, pa.py_buffer(order)])
    )
    _, offsets, content = joined.buffers()
    return memoryview(content).cast("B")[: np.frombuffer(offsets, np.int64)[len(order)]]
