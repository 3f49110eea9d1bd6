"""Processes large arrays in blocks, which stay in the CPU cache and run on every core."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

import polars as pl

BLOCK_ROWS = 32_000
_SCAN_ROWS = 50_000
_MIN_THREADED_SCAN_ROWS = 1 << 22
_MAX_THREADS = 8


def map_blocks[Result](
    function: Callable[[slice], Result],
    row_count: int,
    block_rows: int = BLOCK_ROWS,
    *,
    use_threads: bool = True,
) -> list[Result]:
    """Return `function` of each block, in order. Threads help only if it releases the GIL."""
    blocks = [
        slice(start, min(start + block_rows, row_count))
        for start in range(0, row_count, block_rows)
    ]
    if len(blocks) < 2 or not use_threads:
        return [function(block) for block in blocks]
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(function, blocks))


def scan_blocks[Result](function: Callable[[slice], Result], row_count: int) -> list[Result]:
    """`map_blocks` for a cheap function, for which threads are faster only on very many rows."""
    if row_count < _MIN_THREADED_SCAN_ROWS:
        return map_blocks(function, row_count, _SCAN_ROWS, use_threads=False)
    return map_blocks(function, row_count, 4 * _SCAN_ROWS)


def map_ordered[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`, on threads, reading at most one item per thread ahead of the consumer."""
    remaining = iter(items)
    first = list(islice(remaining, 2))
    thread_count = min(pl.thread_pool_size(), _MAX_THREADS) if len(first) > 1 else 1
    # The list iterator releases the first items once they are consumed.
    items = chain(iter(first), remaining)
    del first
    if thread_count == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(function, items, buffersize=thread_count)
