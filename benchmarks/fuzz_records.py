"""Fuzzes the delimited-text parser: python benchmarks/fuzz_records.py [--seconds N] [--seed N].

Each input must raise a PipelineError or be rewritten without losing a byte. The exit status is 1
if any input fails, and `--seed` with `--seconds 0` repeats that input.
"""

import argparse
import random
import sys
import time
import traceback
from collections import Counter
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from outlier_pipeline.core.changes import CellUpdates, ChangeSet
from outlier_pipeline.core.column import ColumnType
from outlier_pipeline.core.errors import PipelineError
from outlier_pipeline.io.formats.delimited import blocks
from outlier_pipeline.io.formats.delimited.reader import DelimitedReader
from outlier_pipeline.io.formats.delimited.rewriter import rewrite_delimited
from outlier_pipeline.spec.read_options import ReadOptions

TOKENS = [*'"""\'\\#,;\t|  \n\r\0é', '""', '\\"', "# ", "\r\n", "\ufeff", "Total", "kg", "1.5"]
OPTION_VALUES: dict[str, list[Any]] = {
    "separator": [",", "tab", " ", "spaces"],
    "quote": ['"', "'", "none"],
    "escape": ["\\", "none"],
    "comment_prefix": ["#", "# ", "none"],
    "total_pattern": ["Total", "none"],
    "skip_rows": [[1], [3, 4]],
    "data_rows": [[5]],
    "header_row": [2],
    "footer_rows": [0, 1, 2],
}
NEW_VALUE = 987654321


def generate_content(rng: random.Random) -> bytes:
    """Return a valid table with random tokens inserted and random characters removed."""
    separator, terminator = rng.choice([*",;\t ", "   "]), rng.choice(["\n", "\r\n", "\r"])
    names, cells = "xyz"[: rng.randint(1, 3)], ["1", "2", "3", "a", '"b"', "", "Total"]
    rows = [rng.choices(cells, k=len(names)) for _ in range(rng.randint(0, 9))]
    characters = list("".join(separator.join(row) + terminator for row in [names, *rows]))
    for _ in range(rng.randint(0, 5)):
        index = rng.randint(0, len(characters))
        characters[index : index + rng.randint(0, 1)] = rng.choices(TOKENS, k=rng.randint(0, 2))
    return "".join(characters).encode()


def rewrite_file(reader: DelimitedReader, changes: ChangeSet, directory: Path) -> list[bytes]:
    """Return the cleaned bytes and the dropped bytes."""
    paths = directory / "cleaned.csv", directory / "dropped.csv"
    batch_changes = (
        (batch, changes.slice_rows(batch.first_row, batch.first_row + batch.row_count))
        for batch in reader.iter_batches([])
    )
    rewrite_delimited(reader, batch_changes, *paths, None)
    return [path.read_bytes() for path in paths]


def check_seed(seed: int, directory: Path) -> None:
    """Raise AssertionError if a rewrite of the input for `seed` loses a byte or an edit."""
    rng = random.Random(seed)
    (path := directory / "in.csv").write_bytes(content := generate_content(rng))
    options = {
        key: rng.choice(values) for key, values in OPTION_VALUES.items() if rng.random() < 0.12
    }
    if options.get("quote") == "none":
        options.pop("escape", None)
    blocks.BLOCK_BYTES = rng.choice([3, 16, 4096])
    reader = DelimitedReader(path, ReadOptions(**options), rng.choice([[], ["x"]]))
    row_count = sum(len(batch.read_frame(reader.column_names)) for batch in reader.iter_batches([]))
    reader.describe_input()
    rows = np.array([row for row in range(row_count) if rng.random() < 0.5], dtype=np.intp)
    unchanged, header = rewrite_file(reader, ChangeSet(rows[:0], {}, []), directory)
    assert unchanged == content, (content, options)
    cleaned, dropped = rewrite_file(reader, ChangeSet(rows, {}, []), directory)
    assert Counter(cleaned + dropped) == Counter(content + header), (content, options)
    edit = CellUpdates(rows, np.full(len(rows), float(NEW_VALUE)), ColumnType("number"))
    changes = ChangeSet(rows[:0], {rng.choice(reader.column_names): edit}, [])
    edited = rewrite_file(reader, changes, directory)[0].decode(reader.text.encoding)
    assert edited.count(str(NEW_VALUE)) == len(rows), (content, options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    deadline, outcomes = time.monotonic() + arguments.seconds, Counter[str]()
    with TemporaryDirectory() as directory:
        for seed in count(arguments.seed):
            try:
                check_seed(seed, Path(directory))
                outcomes["rewritten"] += 1
            except PipelineError:
                outcomes["rejected"] += 1
            except Exception:
                print(f"seed {seed}:\n{traceback.format_exc(limit=-2)}")
                outcomes["failed"] += 1
            if time.monotonic() >= deadline:
                break
    print(dict(outcomes))
    return int(outcomes["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
