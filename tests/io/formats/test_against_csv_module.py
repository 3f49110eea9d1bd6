"""Generated files, read in small blocks, must parse and rewrite as the `csv` module parses them."""

import csv
import io
import random
from functools import partial

import numpy as np
import polars as pl
import pytest

from outlier_pipeline.core.changes import CellUpdates, ChangeSet
from outlier_pipeline.core.column import Column, ColumnType
from outlier_pipeline.io.formats.delimited import blocks, segments
from outlier_pipeline.io.formats.delimited import reader as delimited
from outlier_pipeline.io.formats.registry import open_file_reader, resolve_format
from outlier_pipeline.io.formats.writer import OutputTarget, write_rows
from outlier_pipeline.io.parsing.patterns import unpack_cells
from outlier_pipeline.io.storage import spool
from outlier_pipeline.spec.read_options import ReadOptions

TOKENS = [
    "a",
    "x^",
    "7",
    "é",
    "€",
    " ",
    ",",
    ";",
    "\t",
    "|",
    '"',
    '""',
    "\n",
    "\r\n",
    "\r",
    "\\",
    "#",
]
SEEDS = range(120)


def generate_cell(rng, separator, allow_bare_quotes):
    text = "".join(rng.choices(TOKENS, k=rng.choice([0, 1, 1, 2, 5])))
    delimiters = set(text) & {separator, "\r", "\n"}
    if (
        delimiters
        or text.lstrip().startswith('"')
        or ('"' in text and not allow_bare_quotes)
        or rng.random() < 0.1
    ):
        return '"' + text.replace('"', '""') + '"'
    return text


def generate_lines(rng):
    separator, column_count = rng.choice(",;\t|"), rng.randint(2, 5)
    terminators = rng.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"]])
    is_irregular = rng.random() < 0.6
    names = [f"c{index}" for index in range(column_count)]
    records = []
    for index in range(rows := rng.randint(0, 25)):
        is_short = is_irregular and index < rows - 1 and rng.random() < 0.1
        cells = [
            generate_cell(rng, separator, is_irregular)
            for _ in range(rng.randint(1, column_count) if is_short else column_count)
        ]
        cells[rng.randrange(len(cells))] = rng.choice(["k", '"k"'])
        records.append(separator.join(cells))
    lines = [(separator.join(names), False)]
    for record in records:
        if is_irregular and rng.random() < 0.15:
            lines.append((rng.choice(["", " ", separator * (column_count - 1)]), False))
        lines.append((record, True))
    lines = [(line + rng.choice(terminators), is_row) for line, is_row in lines]
    if rng.random() < 0.3:
        lines[-1] = (lines[-1][0].rstrip("\r\n"), lines[-1][1])
    return separator, names, lines


def parse_with_csv_module(text, separator, column_count):
    records = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    return [(*row, *[""] * (column_count - len(row))) for row in records if "".join(row).strip()][
        1:
    ]


@pytest.fixture
def generated_file(seed, generate_file):
    return generate_file(seed)


@pytest.fixture
def generate_file(tmp_path, monkeypatch):
    return partial(open_generated, tmp_path, monkeypatch)


def open_generated(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    separator, names, lines = generate_lines(rng)
    encoding = rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"])
    text = "".join(line for line, _ in lines)
    (path := tmp_path / "in.csv").write_bytes(text.encode(encoding))
    monkeypatch.setattr(blocks, "BLOCK_BYTES", rng.choice([1, 7, 64, 65, 4096]))
    monkeypatch.setattr(spool, "_MAX_MEMORY_BYTES", rng.choice([3, 100_000]))
    monkeypatch.setattr(segments, "_MIN_ARROW_SPANS", rng.choice([1, 5000]))
    # Random cells can resemble comments, or complete TSV records between two literal quotes.
    options = ReadOptions(comment_prefix="none", quote='"')
    return rng, open_file_reader(path, options, names), separator, names, lines, encoding


def test_pack_columns_matches_csv_module(generate_file, monkeypatch):
    monkeypatch.setattr(delimited, "MIN_CELLS_TO_COMPILE", 1)
    packed_blocks = 0
    for seed in SEEDS:
        rng, reader, separator, names, lines, _ = generate_file(seed)
        rows = parse_with_csv_module("".join(line for line, _ in lines), separator, len(names))
        column_indices = rng.sample(range(len(names)), rng.randint(1, len(names)))
        for batch in reader.iter_batches(names):
            for column_index, cells in zip(
                column_indices, batch.read_cells([names[i] for i in column_indices]), strict=True
            ):
                if not isinstance(cells, pl.Series):
                    packed_blocks += 1
                    expected = [
                        row[column_index] for row in rows[batch.first_row :][: batch.row_count]
                    ]
                    assert unpack_cells(cells.tobytes()).to_list() == expected
    assert packed_blocks > 100


@pytest.mark.parametrize("seed", SEEDS)
def test_read_and_rewrite_match_csv_module(generated_file, tmp_path):
    rng, reader, separator, names, lines, encoding = generated_file
    rows = parse_with_csv_module("".join(line for line, _ in lines), separator, len(names))
    partial_pass = reader.iter_batches(names)
    first = next(partial_pass)
    for batches in (reader.iter_batches(names), [first, *partial_pass], reader.iter_batches(names)):
        assert pl.concat(batch.read_frame(names) for batch in batches).fill_null("").rows() == rows

    dropped = [row for row in range(len(rows)) if rng.random() < 0.2]
    kept = [row for row in range(len(rows)) if row not in dropped]
    expected, edits, added = [list(row) for row in rows], {}, []
    for column in rng.sample(range(len(names)), rng.randint(0, 2)):
        edited = [row for row in kept if rng.random() < 0.4]
        values = [np.nan if "k" not in rows[row][column] and row % 2 else 1.5 for row in edited]
        edits[names[column]] = CellUpdates(
            np.array(edited, int), np.array(values), ColumnType("number")
        )
        for row, value in zip(edited, values, strict=True):
            expected[row][column] = "1.5" if value == 1.5 else ""
    if rng.random() < 0.3:
        added = [Column("new", ColumnType("number"), np.arange(len(rows), dtype=float))]
        expected = [[*row, str(index)] for index, row in enumerate(expected)]
    changes = ChangeSet(np.array(dropped, int), edits, added)
    batch_changes = (
        (batch, changes.slice_rows(batch.first_row, batch.first_row + batch.row_count))
        for batch in reader.iter_batches(names)
    )
    paths = tmp_path / "out.csv", tmp_path / "dropped.csv"
    write_rows(reader, batch_changes, *(OutputTarget(path, resolve_format(path)) for path in paths))
    cleaned, dropped_text = (path.read_bytes().decode(encoding) for path in paths)

    column_count = len(names) + len(added)
    # An edited cell keeps the space after its separator.
    actual = [
        [cell.removeprefix(" ") for cell in row]
        for row in parse_with_csv_module(cleaned, separator, column_count)
    ]
    assert actual == [[cell.removeprefix(" ") for cell in expected[row]] for row in kept]
    line_indices = [index for index, (_, is_row) in enumerate(lines) if is_row]
    removed = [line_indices[row] for row in dropped]
    assert dropped_text == "".join(lines[index][0] for index in [0, *removed])
    if not edits and not added:
        assert cleaned == "".join(line for i, (line, _) in enumerate(lines) if i not in removed)
    for row in kept[-1:]:
        before = "".join(line for line, _ in lines[: line_indices[row]])
        assert reader.format_row_location(row) == f"line {len(before.splitlines()) + 1}"
