"""Finds labeled records inside a table that hold the sum of the rows above or below them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats, Mask
from outlier_pipeline.io.formats.base import Batch, Reader
from outlier_pipeline.io.formats.structure.cells import (
    format_frame_rows,
    infer_value_columns,
    parse_addends,
)
from outlier_pipeline.io.formats.structure.grand_total import (
    KEYWORDS,
    MAX_CANDIDATE_COLUMNS,
    compute_rounding_tolerance,
    infer_decimals,
)

_LABEL_REGEX = rf"(?i)^\W*(?:grand |sub[- ])?(?:{KEYWORDS})\b|\b(?:{KEYWORDS})(?: \([^()]*\))?\W*$"
_MAX_LABELED_ROWS = 5000
_TYPE_SAMPLE_ROWS = 20


@dataclass(frozen=True)
class Subtotal:
    row: int
    label: str
    """Empty if the record has no label."""
    column: str


@dataclass(frozen=True, eq=False)
class _LabeledRows:
    """The rows that have a label such as "North Total", and the sums of the other rows."""

    rows: list[int]
    labels: list[str]
    has_empty_cell: list[bool]
    values: dict[tuple[str, str], Floats]
    """By column and decimal separator, the value in each labeled row."""
    segments: dict[tuple[str, str], Floats]
    """The sums and the nonzero counts before each labeled row and after the last."""


def find_subtotals(
    reader: Reader, sample: pl.DataFrame, iter_batches: Callable[[], Iterable[Batch]] | None
) -> list[Subtotal]:
    """Return the totals in row order. If `iter_batches` is None, `sample` is the whole table.

    The whole table is read only if `sample`, which holds its first and last rows, has a candidate
    with a large value. A candidate has a label such as "Total" or an empty first cell.
    """
    texts = [column for column in sample if column.dtype == pl.String]
    if not texts:
        return []
    if subtotals := _find_matching_totals(reader, sample, iter_batches, texts, _match_labels):
        return subtotals
    if not 0 < 2 * texts[0].null_count() < sample.height:
        return []
    unlabeled = _find_matching_totals(reader, sample, iter_batches, texts[:1], _match_empty_cells)
    # One unlabeled record can equal a sum by chance.
    return unlabeled if len(unlabeled) > 1 else []


def _find_matching_totals(
    reader: Reader,
    sample: pl.DataFrame,
    iter_batches: Callable[[], Iterable[Batch]] | None,
    texts: list[pl.Series],
    match_labels: Callable[[pl.Series], Mask],
) -> list[Subtotal]:
    """Return the totals among the rows in which `match_labels` matches a cell of `texts`."""
    label_mask = match_labels(pl.concat(column.alias("") for column in texts))
    label_mask = label_mask.reshape(len(texts), -1)
    is_labeled = label_mask.any(axis=0)
    if is_labeled.all() or not is_labeled.any():
        return []
    label_names = [c.name for c, mask in zip(texts, label_mask, strict=True) if mask.any()]
    data_rows = sample[np.flatnonzero(~is_labeled)[:_TYPE_SAMPLE_ROWS]]
    types = infer_value_columns(format_frame_rows(data_rows))
    names = [sample.columns[i] for i in types if types[i] == "number"][-MAX_CANDIDATE_COLUMNS:]
    decimals = reader.options.decimal or infer_decimals(reader, sample, names)
    keys = [(name, decimal) for name in names for decimal in decimals]
    dense_names = [c.name for c in data_rows[:, :MAX_CANDIDATE_COLUMNS] if not c.has_nulls()]
    frames: Iterable[pl.DataFrame] = [sample]
    if iter_batches:
        columns = (parse_addends(sample[name], mark, reader.options.missing) for name, mark in keys)
        if not any(_are_labeled_values_large(np.abs(values), is_labeled) for values in columns):
            return []
        selection = list(dict.fromkeys([*label_names, *names, *dense_names]))
        frames = (batch.read_frame(selection) for batch in iter_batches())
    with np.errstate(over="ignore", invalid="ignore"):
        labeled = _collect_labeled_rows(
            reader, frames, label_names, match_labels, dense_names, keys
        )
        for key in keys:
            for is_reversed in (False, True):
                if indices := _find_confirmed_totals(labeled, key, is_reversed=is_reversed):
                    return [Subtotal(labeled.rows[i], labeled.labels[i], key[0]) for i in indices]
    return []


def build_label_pattern(labels: Sequence[str]) -> str:
    """Return a value of `total_pattern` that matches `labels`, and little else."""
    patterns = []
    for label in labels:
        match = re.search(_LABEL_REGEX, label)
        assert match is not None
        keyword = re.sub(r"[^\w -]", ".", match[0])
        patterns.append("^" * (match.start() == 0) + keyword + "$" * (match.end() == len(label)))
    return "|".join(dict.fromkeys(patterns))


def _match_labels(cells: pl.Series) -> Mask:
    return (
        cells.alias("text").str.strip_chars().str.contains(_LABEL_REGEX).fill_null(False).to_numpy()
    )


def _match_empty_cells(cells: pl.Series) -> Mask:
    return cells.is_null().to_numpy()


def _are_labeled_values_large(magnitudes: Floats, is_labeled: Mask) -> bool:
    return bool(np.median(magnitudes[is_labeled]) / 1.5 > np.median(magnitudes[~is_labeled]))


def _collect_labeled_rows(
    reader: Reader,
    frames: Iterable[pl.DataFrame],
    label_names: list[str],
    match_labels: Callable[[pl.Series], Mask],
    dense_names: list[str],
    keys: list[tuple[str, str]],
) -> _LabeledRows:
    values = {key: np.empty(0) for key in keys}
    labeled = _LabeledRows([], [], [], values, {key: np.zeros((2, 1)) for key in keys})
    first_row = 0
    for frame in frames:
        masks = np.array([match_labels(frame[name]) for name in label_names], dtype=bool)
        is_labeled = masks.any(axis=0)
        rows = np.flatnonzero(is_labeled)[: _MAX_LABELED_ROWS - len(labeled.rows)]
        for row in rows.tolist():
            labeled.rows.append(first_row + row)
            label = frame[label_names[masks[:, row].argmax()]][row]
            labeled.labels.append((label or "").strip())
            labeled.has_empty_cell.append(any(frame[name][row] is None for name in dense_names))
        segment_indices = np.searchsorted(rows, np.arange(frame.height))
        for key in keys:
            addends = parse_addends(frame[key[0]], key[1], reader.options.missing)
            values[key] = np.append(values[key], addends[rows])
            addends[rows] = 0
            added = np.array(
                [np.bincount(segment_indices, w, len(rows) + 1) for w in (addends, addends != 0)],
                dtype=float,
            )
            added[:, 0] += labeled.segments[key][:, -1]
            labeled.segments[key] = np.hstack([labeled.segments[key][:, :-1], added])
        first_row += frame.height
        if len(labeled.rows) == _MAX_LABELED_ROWS:
            break
    return labeled


def _find_confirmed_totals(
    labeled: _LabeledRows, key: tuple[str, str], *, is_reversed: bool
) -> list[int]:
    """Return the indices of the labeled rows that are totals of the rows above, or below."""
    order = range(len(labeled.rows))[:: -1 if is_reversed else 1]
    term_counts: dict[int, int] = {}
    # Each holds a sum and a term count: since the previous total, and since the start.
    group, table = np.zeros(2), np.zeros(2)
    for index in order:
        value, segment = labeled.values[key][index], labeled.segments[key][:, index + is_reversed]
        group, table = group + segment, table + segment
        for total, count in (group, segment, table):
            if value and abs(value - total) <= compute_rounding_tolerance(value, int(count)):
                term_counts[index], group = int(count), np.zeros(2)
                break
        else:
            addend = np.array([value, value != 0])
            group, table = group + addend, table + addend
    # A label that is usually not a sum, such as the name of a shop, matches by chance.
    label_counts = Counter(labeled.labels)
    match_counts = Counter(labeled.labels[index] for index in term_counts)
    indices = [
        index
        for index in sorted(term_counts)
        if 2 * match_counts[labeled.labels[index]] > label_counts[labeled.labels[index]]
    ]
    sums = [index for index in indices if term_counts[index] > 1]
    is_confirmed = len(sums) > 1 or any(
        labeled.has_empty_cell[index]
        or labeled.labels[index].lower().startswith("sub")
        or (labeled.rows[index] == 0 and term_counts[index] > 2)
        for index in sums
    )
    return indices if is_confirmed else []
