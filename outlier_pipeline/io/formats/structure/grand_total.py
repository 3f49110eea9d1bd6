"""Finds a totals row at the end of a table, which any rule would flag as an outlier."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats
from outlier_pipeline.core.column_names import normalize_column_name
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.io.formats.base import Batch, Reader
from outlier_pipeline.io.formats.structure.cells import is_present, parse_addends
from outlier_pipeline.io.parsing.number_patterns import NUMBER_REGEX
from outlier_pipeline.spec.read_options import ReadOptions

_MAX_FOOTER_ROWS = 5
"""The number of trailing rows to examine, since notes or averages may follow the totals."""
MAX_CANDIDATE_COLUMNS = 20
KEYWORDS = (
    r"(?:sub|grand|eind)?tota(?:l|ls|le|les|li|al|ux)|sums?|(?:zwischen|end)?summe|somme|suma|som"
    r"|(?:ins)?gesamt\w*|(?:teil)?ergebnis"
)
# pandas labels its margins "All". Inside a table that is usually a category, so it is no subtotal.
_KEYWORD_PATTERN = re.compile(rf"(?i)(?<![^\W_])(?:{KEYWORDS}|^all$|^overall$)(?![^\W_])")
_LABEL_PATTERN = re.compile(rf"(?i)\W*(?:grand |sum )?(?:{KEYWORDS})\W*")
_STATISTIC_PATTERN = re.compile(r"(?i)(?:average|avg|mean|median|min|max|count|rows|records)\W*")
_THOUSANDS_PATTERN = re.compile(r"\.\d{3}(?!\d)")
_MAX_ROUNDING_FRACTION = 0.02


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A trailing record, with the features that indicate a totals row."""

    row: int
    """The row index within the tail."""
    numbers: dict[str, str]
    """The cells that may be sums, by column."""
    has_total_label: bool
    """Whether a cell consists only of a keyword such as "Total"."""
    has_total_keyword: bool
    """Whether a cell contains a keyword, as "Total Wine" does."""
    has_empty_first_cell: bool
    """Whether the first cell is empty although the cells above it are not."""

    def matches_sum(self, total: float, column_sum: float, term_count: int) -> bool:
        """Return whether `total` matches `column_sum`, the sum of `term_count` nonzero cells."""
        # The values 1, 2, 3 are a sequence, although 1 + 2 = 3.
        if not total or (total == 3 and term_count == 2 and not self.has_total_label):
            return False
        if not self.has_total_keyword:
            min_terms = 2 if self.has_empty_first_cell else 3
            return term_count >= min_terms and math.isclose(column_sum, total, rel_tol=1e-9)
        # Subtotals double the sum, and the cells may have been rounded.
        sums = (
            (column_sum, column_sum / 2)
            if self.has_total_label and term_count > 2
            else (column_sum,)
        )
        has_enough_terms = term_count >= (1 if self.has_total_label else 2)
        tolerance = compute_rounding_tolerance(total, term_count) if self.has_total_label else 0
        return has_enough_terms and any(
            math.isclose(value, total, rel_tol=1e-3, abs_tol=tolerance) for value in sums
        )


def compute_rounding_tolerance(total: float, term_count: int) -> float:
    """Return how far `total` can be from the sum of `term_count` cells rounded to its precision."""
    decimals = len(np.format_float_positional(total).partition(".")[2])
    rounding_error = (term_count + 1) / 2 * 10.0**-decimals
    return max(min(rounding_error, _MAX_ROUNDING_FRACTION * abs(total)), 1e-9 * abs(total))


def find_grand_total(
    reader: Reader,
    expected_columns: Sequence[str],
    tail: pl.DataFrame,
    iter_batches: Callable[[], Iterable[Batch]] | None,
) -> tuple[int, str] | None:
    """Return the index in `tail` of a record that sums the rows above it, and a description.

    `iter_batches` is called to sum a whole column only if `tail` contains a candidate. If it is
    None, `tail` is the whole table.
    """
    options, expected_names = reader.options, set(map(normalize_column_name, expected_columns))
    allow_unlabeled = not options.footer_rows
    for row in reversed(range(tail.height)[-_MAX_FOOTER_ROWS:]):
        if (candidate := _build_candidate(tail, row, expected_names, allow_unlabeled)) is None:
            break
        if not candidate.numbers:
            continue
        decimals = options.decimal or infer_decimals(reader, tail, list(candidate.numbers))
        if name := _find_summed_column(candidate, options, decimals, tail, iter_batches):
            return row, (
                f"looks like a row of totals, since {quote_text(candidate.numbers[name])} "
                f"is the sum of the column {quote_text(name)}"
            )
        allow_unlabeled = False
    return None


def infer_decimals(reader: Reader, tail: pl.DataFrame, names: list[str]) -> str:
    """Return the possible decimal separators of the columns `names`.

    In a comma-separated file, a decimal comma requires a cell with a comma or a thousands point.
    """
    if reader.separator != ",":
        return ".,"
    text = " ".join(cell for name in names for cell in tail.get_column(name) if cell)
    return ".," if "," in text or _THOUSANDS_PATTERN.search(text) else "."


def _build_candidate(
    tail: pl.DataFrame, row: int, expected_names: set[str], allow_unlabeled: bool
) -> _Candidate | None:
    """Return None for a data record, and a candidate without numbers for a note or an average."""
    cells = tail.row(row, named=True)
    filled = {name: str(cell).strip() for name, cell in cells.items() if is_present(cell)}
    names = [name for name, cell in filled.items() if re.match(NUMBER_REGEX, cell)]
    # A keyword that occurs earlier in its column is a data value.
    keyword_cells = [
        cell
        for name, cell in filled.items()
        if _KEYWORD_PATTERN.search(cell)
        and cells[name] not in tail.get_column(name).to_list()[:row]
    ]
    if not keyword_cells and any(map(_STATISTIC_PATTERN.fullmatch, filled.values())):
        names = []
    if names and not keyword_cells and (len(names) < len(filled) or not allow_unlabeled):
        return None
    has_label = any(map(_LABEL_PATTERN.fullmatch, keyword_cells))
    rule_columns = [name for name in names if normalize_column_name(name) in expected_names]
    if rule_columns:
        # Any column can match by chance, so keyword records check other columns only with an exact
        # label.
        names = rule_columns + [
            name for name in names if name not in rule_columns and (has_label or not keyword_cells)
        ]
    *filled_above, is_first_filled = map(is_present, tail.to_series(0).to_list()[: row + 1])
    numbers = {name: filled[name] for name in names[:MAX_CANDIDATE_COLUMNS]}
    return _Candidate(
        row,
        numbers,
        has_label,
        bool(keyword_cells),
        has_empty_first_cell=all(filled_above) and not is_first_filled,
    )


def _find_summed_column(
    candidate: _Candidate,
    options: ReadOptions,
    decimals: str,
    tail: pl.DataFrame,
    iter_batches: Callable[[], Iterable[Batch]] | None,
) -> str | None:
    """Return the name of a column whose sum `candidate` holds, if there is one.

    If `iter_batches` is None, `tail` is the whole table.
    """

    def parse_column(frame: pl.DataFrame, name: str, decimal: str) -> Floats:
        return parse_addends(frame.get_column(name), decimal, options.missing)

    names, row = list(candidate.numbers), candidate.row
    tail_values = {
        (name, decimal): parse_column(tail, name, decimal) for name in names for decimal in decimals
    }
    frames: Iterable[pl.DataFrame] = [tail]
    if iter_batches:
        is_marked = candidate.has_total_keyword or candidate.has_empty_first_cell
        if not is_marked and not any(
            _exceeds_twice_maximum(values, row) for values in tail_values.values()
        ):
            return None
        frames = (batch.read_frame(names) for batch in iter_batches())
    with np.errstate(over="ignore", invalid="ignore"):
        sums = {key: -float(values[row:].sum()) for key, values in tail_values.items()}
        term_counts = {
            key: -int(np.count_nonzero(values[row:])) for key, values in tail_values.items()
        }
        for frame in frames:
            for key in tail_values:
                values = parse_column(frame, *key)
                sums[key] += float(values.sum())
                term_counts[key] += int(np.count_nonzero(values))
    summed = [
        key[0]
        for key in tail_values
        if candidate.matches_sum(float(tail_values[key][row]), sums[key], term_counts[key])
    ]
    unmatched = [
        name for name in names if name not in summed and tail_values[name, decimals[0]][row]
    ]
    # Columns that are not sums may be averages, but then a second indicator is required.
    has_indicator = candidate.has_total_keyword or (
        candidate.has_empty_first_cell and names[0] in summed and tail.height > 3
    )
    return summed[0] if summed and (has_indicator or not unmatched) else None


def _exceeds_twice_maximum(values: Floats, row: int) -> bool:
    return bool(abs(values[row]) / 2 > np.abs(values[:row]).max(initial=0))
