"""Reads and writes a review file as text, in an encoding that a spreadsheet does not alter.

A spreadsheet converts CSV cells such as 007, 1-2 or a 20-digit key when it opens them. It leaves
a cell that starts with an apostrophe as text, so such cells are written with that prefix.
"""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import fromstring

import polars as pl

from outlier_pipeline.core.column_names import Header
from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.errors import DataError, suggest_close_match
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.io.formats.registry import FileFormat, open_file_reader
from outlier_pipeline.io.parsing.typed_columns import cast_to_text
from outlier_pipeline.spec.read_options import ReadOptions

MATCHED_COLUMNS = ("key", "rule", "column", "value")
DECISION_COLUMNS = ("decision", "corrected_value", "reason", "by")
ENTRY_COLUMNS = (*MATCHED_COLUMNS, *DECISION_COLUMNS, "until")

_MONTHS = "jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz]"
_CONVERTIBLE = rf"(?i)\A(?:\P{{L}}|(?:true|false)\z|(?:{_MONTHS})\p{{L}}*[-./ ]*\d)"
_FORMULA = r"\A\s*[-=+@]"
# Excel's General format displays, and thus saves, at most 11 characters of a number.
_MAX_STABLE_NUMBER_LENGTH = 11
_STABLE_NUMBER = r"\A(?:0|-?[1-9][0-9]*(?:\.[0-9]*[1-9])?|-?0\.0{0,3}(?:[1-9][0-9]*)?[1-9])\z"
_BYTE_ORDER_MARK = "\ufeff"
_COMMENTS_ENTRY = re.compile(r"(?i)xl/comments.*\.xml")
_SHEET_ENTRY = re.compile(r"(?i)xl/worksheets/[^/]*\.xml")


@dataclass(frozen=True, eq=False)
class ReviewFile:
    label: str
    """The name of the file in messages."""
    reader: Reader
    cells: pl.DataFrame
    """Every column as stored, as text. The entry columns have their standard names."""

    def find_unpreserved_content(self) -> str | None:
        """Describe the first content other than `cells`, which rewriting would discard."""
        for entry in self.reader.describe_input().get("non_data_records", {}).values():
            unit = "row" if self.reader.format == "excel" else "line"
            return f"text outside its table in {unit} {entry['lines'][0]}"
        if self.reader.format != "excel":
            return None
        from outlier_pipeline.io.formats.excel.reader import ExcelReader

        assert isinstance(self.reader, ExcelReader)
        return _find_workbook_content(self.reader.file.path)

    def decode_entries(self) -> pl.DataFrame:
        """Return `ENTRY_COLUMNS` trimmed and unescaped, with null for an empty cell."""
        return self.cells.select(
            _unescape_text(pl.col(name).str.strip_chars()).replace("", None).alias(name)
            if name in self.cells.columns
            else pl.lit(None, pl.String).alias(name)
            for name in ENTRY_COLUMNS
        )


def _find_workbook_content(path: Path) -> str | None:
    """Describe the workbook's second non-empty sheet, or its first comment or formula."""
    from python_calamine import CalamineWorkbook

    from outlier_pipeline.io.formats.excel.formulas import iter_formula_cells

    with CalamineWorkbook.from_path(path) as workbook:
        names = workbook.sheet_names
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    if sum(sheet.height > 0 for sheet in sheets) > 1:
        return "other sheets"
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if _COMMENTS_ENTRY.fullmatch(name):
                comments = fromstring(archive.read(name)).iterfind(".//{*}comment")
                for comment in comments:
                    return f"a comment in cell {comment.get('ref')}"
            elif _SHEET_ENTRY.fullmatch(name):
                with archive.open(name) as xml:
                    for column, row_number, _ in iter_formula_cells(xml):
                        return f"a formula in cell {column}{row_number}"
    return None


def read_review_file(path: Path, label: str) -> ReviewFile:
    """Raise DataError unless `path` has the required columns. `label` names it in errors."""
    # Every record is an entry, even one whose key resembles a comment or the label of a total.
    options = ReadOptions.model_construct(
        decimal=".", footer_rows=0, comment_prefix="none", total_pattern="none"
    )
    with translate_io_errors(f"read {label}"):
        reader = open_file_reader(path, options, ["key", "reason"])
        names = reader.column_names
        frames = [batch.read_frame(names) for batch in reader.iter_batches(names)]
    cells = pl.DataFrame([_convert_to_text(column) for column in pl.concat(frames)])
    header = Header(reader.header)
    for name in ENTRY_COLUMNS:
        if len(matches := header.find_matches(name)) > 1:
            raise DataError(f"{label} has {len(matches)} columns named {quote_text(name)}")
        cells = cells.rename(dict.fromkeys(matches, name))
    extra_names = [name for name in cells.columns if name not in ENTRY_COLUMNS]
    for name in [name for name in ("key", "reason", "decision") if name not in cells.columns]:
        hint = suggest_close_match(name, extra_names, min_similarity=0.8)
        if name != "decision" or hint:
            raise DataError(f"the review file {label} has no column {quote_text(name)}", hint=hint)
        cells = cells.with_columns(decision=pl.lit("keep"))
    return ReviewFile(label, reader, cells)


def _convert_to_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column
    text = cast_to_text(column).alias(column.name)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def write_review_file(
    previous: ReviewFile | None, new_rows: pl.DataFrame, path: Path, file_format: FileFormat
) -> None:
    """Write the rows of `previous`, followed by `new_rows`, whose text is unescaped."""
    frames = []
    if previous is not None:
        stored_names = [name for name in MATCHED_COLUMNS if name in previous.cells.columns]
        frames.append(previous.cells.with_columns(_unescape_text(pl.col(stored_names))))
        if previous.reader.separator:
            file_format = file_format.with_separator(previous.reader.separator)
    rows = pl.concat([*frames, new_rows], how="diagonal")
    matched = pl.col(MATCHED_COLUMNS)
    needs_prefix = _is_escapable(matched)
    if not file_format.is_text:
        # A typed cell is never converted, but its own leading apostrophe must be preserved.
        needs_prefix &= matched.str.starts_with("'")
    rows = rows.with_columns(_add_prefix(matched, needs_prefix))
    if file_format.is_text:
        rows = _prepare_delimited_rows(rows)
    file_format.write_frames(iter([rows]), path)


def _prepare_delimited_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Escape formulas, and add the byte order mark by which Excel recognizes UTF-8."""
    text = pl.all()
    is_formula = text.str.contains(_FORMULA) & text.cast(
        pl.Float64, strict=False
    ).is_finite().ne_missing(True)
    rows = rows.select(_add_prefix(text, is_formula))
    names = (
        pl.DataFrame({"name": rows.columns}).select(_add_prefix(text, is_formula))["name"].to_list()
    )
    has_non_ascii = rows.select(pl.any_horizontal(text.str.contains(r"[^\x00-\x7f]").any())).item()
    if has_non_ascii or not "".join(names).isascii():
        names[0] = _BYTE_ORDER_MARK + names[0]
    rows.columns = names
    return rows


def _is_escapable(text: pl.Expr) -> pl.Expr:
    """Whether a spreadsheet could alter `text`, disregarding its leading apostrophes."""
    content = text.str.strip_chars_start("'")
    is_short = content.str.len_bytes() <= _MAX_STABLE_NUMBER_LENGTH
    is_stable = is_short & text.str.contains(_STABLE_NUMBER)
    return content.str.contains(_CONVERTIBLE) & ~is_stable


def _add_prefix(text: pl.Expr, condition: pl.Expr) -> pl.Expr:
    return pl.when(condition).then(text.str.replace(r"\A", "'")).otherwise(text).name.keep()


def _unescape_text(text: pl.Expr) -> pl.Expr:
    return (
        pl.when(text.str.starts_with("'") & _is_escapable(text))
        .then(text.str.slice(1))
        .otherwise(text)
        .name.keep()
    )
