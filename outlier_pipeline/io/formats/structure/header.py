"""Locates the header among the first records, by the spec's column names or by cell types."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from statistics import mode
from typing import NamedTuple

from outlier_pipeline.core.column_names import normalize_column_name
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.formats.base import NoHeaderError
from outlier_pipeline.io.formats.structure.cells import (
    VALUE_TYPES,
    Cells,
    infer_cell_type,
    infer_value_columns,
    is_present,
)

SAMPLE_RECORDS = 200
_MAX_SAMPLE_CELLS = 20_000
_MIN_SAMPLE_RECORDS = 10
_COMMENT_PATTERN = re.compile(r"#+\s+\D|#+[^\W\d]\S*\s|##")

type IndexedRecord = tuple[int, Cells]
"""A nonblank record and its index. A gap between indices is a blank or excluded record."""


class HeaderLocation(NamedTuple):
    record_index: int
    match_count: int = 0
    """The number of expected column names in the record."""
    is_data: bool = False
    """Whether the record has the cell types of the records below it, so there is no header."""
    alternative_index: int | None = None
    """A later record that is an equally plausible header."""


def match_header(
    records: Iterable[IndexedRecord], expected_names: set[str]
) -> HeaderLocation | None:
    """Return the first record with the most `expected_names`. A comment loses a tie."""
    best, best_score = None, (0, True)
    for index, cells in records if expected_names else ():
        match_count = len(expected_names.intersection(map(normalize_column_name, cells)))
        if (score := (match_count, not _is_comment(cells))) > best_score:
            best, best_score = HeaderLocation(index, match_count), score
        if score == (len(expected_names), True):
            break
    return best


def infer_header(records: Iterable[IndexedRecord]) -> HeaderLocation | None:
    """Return the record that best names the columns of the data below it, if there are records."""
    sample, comments = _sample_records(records)
    if not (sample := sample or comments):
        return None
    shape = _TableShape([cells for _, cells in sample])
    data_position = next((i for i, (_, cells) in enumerate(sample) if shape.is_data(cells)), 0)
    # A header may be commented out, as `numpy.savetxt` writes it.
    last_comment = [record for record in comments if record[0] < sample[data_position][0]][-1:]
    for candidates in (sample[:data_position], last_comment):
        scores = {i: shape.score_header(cells) for i, cells in candidates if shape.fits(cells)}
        if tied := [index for index, score in scores.items() if score == max(scores.values())]:
            indices = {index for index, _ in sample}
            is_separated = tied[-1] - 1 not in indices and tied[-1] + 1 in indices
            return HeaderLocation(
                tied[0], alternative_index=tied[-1] if is_separated and len(tied) > 1 else None
            )
    index, cells = next((record for record in sample if shape.spans_table(record[1])), sample[0])
    return HeaderLocation(index, is_data=len(sample) > 1 and shape.has_only_values(cells))


def check_header(
    location: HeaderLocation,
    cells: Cells,
    locate_record: Callable[[int], tuple[str, int]],
    *,
    is_numeric: bool,
) -> None:
    """Raise if the inferred header `cells` is data, or if another record is as plausible."""
    if not (is_numeric or location.is_data) and location.alternative_index is None:
        return
    prefix, line = locate_record(location.record_index)
    if location.alternative_index is not None:
        _, other_line = locate_record(location.alternative_index)
        message = f"{prefix}: either this record or the one at {other_line} may be the header"
        raise DataError(message, hint=f"set input.header_row to {line} or {other_line}")
    hint = (
        "if there is no header, name the columns under input.columns; "
        f"if this is the header, set input.header_row: {line}"
    )
    found = "only numbers" if is_numeric else "data"
    raise NoHeaderError(f"{prefix}: expected a header, found {found}", cells, hint=hint)


def is_label_sequence(names: Cells) -> bool:
    """Return whether `names` are evenly spaced years or indices, as in a pivot table."""
    if not names or not all(name.isdecimal() and len(name) < 9 for name in names):
        return False
    numbers = list(map(int, names))
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    are_years = all(1900 <= number <= 2100 for number in numbers)
    return (numbers[0] == 0 and steps == {1}) or (are_years and len(steps) <= 1 and 0 not in steps)


def _is_comment(cells: Cells) -> bool:
    return bool(_COMMENT_PATTERN.match(cells[0])) or (cells[0] == "#" and not any(cells[1:]))


def _is_key_value_pair(cells: Cells) -> bool:
    return cells[0].endswith(":") and not any(cell.endswith(":") for cell in cells[1:])


def _sample_records(
    records: Iterable[IndexedRecord],
) -> tuple[list[IndexedRecord], list[IndexedRecord]]:
    """Return the first records that are not comments, and the comments among them."""
    sample: list[IndexedRecord] = []
    comments: list[IndexedRecord] = []
    cell_count = 0
    for record in records:
        (comments if _is_comment(record[1]) else sample).append(record)
        cell_count += len(record[1])
        is_large = cell_count > _MAX_SAMPLE_CELLS and len(sample) >= _MIN_SAMPLE_RECORDS
        if is_large or len(sample) == SAMPLE_RECORDS:
            break
    return sample, comments


class _TableShape:
    """The field count, filled columns and value columns of the table in a sample."""

    def __init__(self, records: Sequence[Cells]) -> None:
        counts = Counter(len(cells) for cells in records if not _is_key_value_pair(cells))
        # Weighting by field count lets a short table outweigh a long, narrow preamble.
        self._field_count = max(
            counts, key=lambda n: (counts[n] * (n if counts[n] > 1 else 1), n), default=0
        ) or len(records[-1])
        body = [cells for cells in records if len(cells) == self._field_count]
        body = body[len(body) // 2 :]
        self._value_columns = infer_value_columns(body)
        self._filled_columns = [
            index
            for index, cells in enumerate(zip(*body, strict=True))
            if 2 * sum(map(bool, cells)) > len(body)
        ] or [0]
        self._filled_count = mode(sum(map(bool, cells)) for cells in body)
        self._max_field_count = max(map(len, records[len(records) // 2 :]))
        self._has_trailing_separator = not any(cells[-1] for cells in body)

    def _count_values(self, cells: Cells) -> tuple[int, int]:
        """Return how many value columns have a cell of their type, and how many another type."""
        matches = [
            infer_cell_type(cells[index]) == cell_type
            for index, cell_type in self._value_columns.items()
            if index < len(cells) and is_present(cells[index])
        ]
        return sum(matches), len(matches) - sum(matches)

    def _fills_last_column(self, cells: Cells) -> bool:
        return any(cells[self._filled_columns[-1] :])

    def is_data(self, cells: Cells) -> bool:
        value_count, name_count = self._count_values(cells)
        is_complete = self._fills_last_column(cells) and not _is_key_value_pair(cells)
        return value_count > name_count and is_complete

    def has_only_values(self, cells: Cells) -> bool:
        """Return whether `cells` has values, and no names, in the value columns."""
        value_count, name_count = self._count_values(cells)
        values = [cells[index] for index in self._value_columns if index < len(cells)]
        return value_count > 0 and not name_count and not is_label_sequence(values)

    def fits(self, cells: Cells) -> bool:
        """Return whether `cells` can be the header. R omits the name of the first column."""
        name_count = sum(bool(cell) and infer_cell_type(cell) not in VALUE_TYPES for cell in cells)
        return (
            len(cells) >= max(self._field_count - 1, min(self._field_count, 2))
            and 2 * name_count >= len(self._filled_columns)
            and (any(cells[1:]) or self._filled_columns == [0])
            and not self.has_only_values(cells)
        )

    def score_header(self, cells: Cells) -> tuple[bool, int, bool, bool, int]:
        """Return a sort key that is higher for a more plausible header."""
        # The first column may be unnamed, as the index that pandas writes is.
        named_count = sum(bool(cells[i]) for i in self._value_columns if 0 < i < len(cells))
        return (
            not _is_key_value_pair(cells),
            named_count,
            self._fills_last_column(cells),
            len(cells) <= self._max_field_count or not cells[-1],
            # A row of group titles has gaps. With one value column, the fuller record may be data.
            sum(map(bool, cells[1:])) if len(self._value_columns) > 1 else 0,
        )

    def spans_table(self, cells: Cells) -> bool:
        """Return whether `cells` is as wide as the table, unlike a title that is padded to it."""
        is_filled_enough = sum(map(bool, cells)) >= min(self._filled_count, 2) or bool(cells[-1])
        return is_filled_enough and len(cells) >= self._field_count - self._has_trailing_separator
