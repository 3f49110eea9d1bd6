"""`checks.unique`: an exact count of repeated keys, which spills the keys to disk."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl

from outlier_pipeline.core.column import MAX_EXACT_INTEGER, format_canonical
from outlier_pipeline.core.formatting import format_count, format_list, quote_text
from outlier_pipeline.core.keys import normalize_keys
from outlier_pipeline.engine.grouping import KEY_SEPARATOR
from outlier_pipeline.engine.table import Table
from outlier_pipeline.io.storage.spool import FrameSpool
from outlier_pipeline.reporting.checks.result import CheckResult

MAX_BUFFERED_KEYS = 1_000_000
_BUCKET_COUNT = 64


class KeyStore:
    """Holds about `MAX_BUFFERED_KEYS` keys in memory, and spills the rest by hash bucket.

    Equal keys share a bucket, so each bucket is searched separately.
    """

    def __init__(self) -> None:
        self._buffer: list[pl.DataFrame] = []
        self._spills: list[dict[int, FrameSpool]] = []
        self._compressed: list[bytes] = []
        """The keys of an unpickled store, which is only merged into another."""

    def add_keys(self, keys: pl.DataFrame) -> None:
        for frame in keys.iter_slices(MAX_BUFFERED_KEYS):
            self._buffer.append(frame)
            if sum(map(len, self._buffer)) >= MAX_BUFFERED_KEYS:
                self._spill_buffer()

    def merge(self, other: KeyStore) -> None:
        self._spills += other._spills
        for frame in chain(other._buffer, map(pl.read_ipc, other._compressed)):
            self.add_keys(frame)

    def _spill_buffer(self) -> None:
        keys, self._buffer = pl.concat(self._buffer), []
        keys = keys.with_columns(bucket=keys.hash_rows() % _BUCKET_COUNT)
        spill: dict[int, FrameSpool] = {}
        for (bucket,), frame in keys.partition_by(
            "bucket", include_key=False, as_dict=True
        ).items():
            spill.setdefault(bucket, FrameSpool()).append(frame)
        self._spills.append(spill)

    def iter_buckets(self) -> Iterator[pl.DataFrame]:
        if self._buffer and self._spills:
            self._spill_buffer()
        if self._buffer:
            yield pl.concat(self._buffer)
        for bucket in range(_BUCKET_COUNT):
            if spools := [spill[bucket] for spill in self._spills if bucket in spill]:
                yield pl.concat(chain.from_iterable(spools))

    def __getstate__(self) -> dict[str, list[bytes]]:
        # Neither a temporary file nor a hash is valid on another machine.
        buffers = (keys.write_ipc(None, compression="zstd") for keys in self.iter_buckets())
        return {"frames": [*self._compressed, *(buffer.getvalue() for buffer in buffers)]}

    def __setstate__(self, state: dict[str, list[bytes]]) -> None:
        self._buffer, self._spills, self._compressed = [], [], state["frames"]


def collect_keys(table: Table, names: Sequence[str]) -> KeyStore:
    """Return the keys of the rows that no rule dropped, except keys with no value."""
    texts = [normalize_keys(_get_cleaned_text(table, name)) for name in names]
    keys = pl.DataFrame({str(index): text for index, text in enumerate(texts)})
    store = KeyStore()
    store.add_keys(keys.filter(pl.any_horizontal(pl.all().is_not_null()), table.active_mask))
    return store


def _get_cleaned_text(table: Table, name: str) -> pl.Series:
    """Return the text of `name`, in one format if a rule may write numbers or dates to it.

    Otherwise a value that was capped to 10 would differ from an unchanged `10.00`.
    """
    column, resolve = table.get_column(name), table.resolve_column_name
    is_editable = any(
        rule.named_columns is None or resolve(name) in map(resolve, rule.named_columns)
        for rule in table.spec.rules
        if rule.edits_cells
    )
    if column.values is None or not is_editable:
        return column.to_text()
    is_exact = np.abs(column.values) < MAX_EXACT_INTEGER
    canonical = format_canonical(column.values, column.column_type)
    return canonical.zip_with(pl.Series(is_exact), column.to_text().cast(pl.String))


def check_unique(index: int, names: Sequence[str], store: KeyStore) -> CheckResult:
    """Check the entry `index` of `unique`. The result's `actual` is the count of surplus rows."""
    repeat_count, examples = 0, []
    for keys in store.iter_buckets():
        if (distinct_count := keys.n_unique()) < keys.height:
            repeat_count += keys.height - distinct_count
            examples.append(_find_most_frequent(keys.group_by(keys.columns).len()))
    columns = format_list(map(quote_text, names))
    message = f"no cleaned row repeats the {columns} of another"
    if examples:
        *key, count = _find_most_frequent(pl.concat(examples)).row(0)
        rows = format_count(repeat_count, "cleaned row repeats", "cleaned rows repeat")
        example = quote_text(KEY_SEPARATOR.join(value or "" for value in key))
        message = f"{rows} the {columns} of another; {example} is in {count:,} rows"
    path, label = ("checks", "unique", index), ", ".join(names)
    return CheckResult("unique", "0", repeat_count, not repeat_count, message, path, column=label)


def _find_most_frequent(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.filter(pl.col("len") == pl.col("len").max()).sort(counts.columns).head(1)
