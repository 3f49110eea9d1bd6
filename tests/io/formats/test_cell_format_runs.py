"""Cell formats in whole runs: under a lock, and in conversions to a typed output."""

import json
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest

from outlier_pipeline.execution import streaming
from outlier_pipeline.io.formats.delimited import blocks

IMPUTE_RULE = {"column": "x", "detector": "missing", "action": "impute"}
ZONE_FORMAT = "%F %R %Z"


def write_locked_spec(command, content, rule, **options):
    """Write a spec with `rule` and a lock that is fitted on `content`."""
    Path("in.csv").write_text(content)
    spec = {
        "input": {"path": "in.csv", **options},
        "output": "out.csv",
        "lock": "spec.lock.json",
        "rules": [rule | {"reason": "r"}],
    }
    Path("spec.yaml").write_text(json.dumps(spec))
    assert command("fit", "spec.yaml").status == 0
    return spec


@pytest.mark.parametrize("cell", ["1.50E-09", '"12,34,567.00"'])
def test_lock_keeps_notation_for_an_empty_column(command, cell):
    write_locked_spec(command, "id,x\n" + f"1,{cell}\n" * 20, IMPUTE_RULE)
    Path("in.csv").write_text("id,x\n1,\n")
    assert command("spec.yaml").status == 0
    assert Path("out.csv").read_text() == f"id,x\n1,{cell}\n"


def test_percentages_and_fractions_in_separate_partitions_are_rejected(command, monkeypatch):
    rule = {"column": "x", "detector": "range", "max": 100, "action": "keep"}
    write_locked_spec(command, "x\n1.5%\n", rule)
    monkeypatch.setattr(streaming, "PARTITION_ROWS", 1)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 5)
    Path("in.csv").write_text("x\n" + "0.12\n" * 10 + "140%\n" * 10)
    result = command("spec.yaml")
    assert result.status == 2 and '"140%" is a percentage' in result.err


def test_changed_zone_offsets_make_a_lock_stale(command):
    rule = {"column": "x", "detector": "range", "max": "2025-01-01", "action": "keep"}
    options = {"date_format": ZONE_FORMAT, "zone_offsets": {"IST": "+05:30"}}
    spec = write_locked_spec(command, "x\n2024-03-01 10:00 IST\n", rule, **options)
    assert command("spec.yaml").status == 0
    spec["input"]["zone_offsets"]["IST"] = "+01:00"
    Path("spec.yaml").write_text(json.dumps(spec))
    assert "stale" in command("spec.yaml").err


@pytest.mark.parametrize(
    "options",
    [
        {"date_format": ZONE_FORMAT, "zone_offsets": {"IST": "India"}},
        {"zone_offsets": {"IST": "+05:30"}},
    ],
)
def test_invalid_zone_offsets_are_rejected(clean, options):
    result = clean("in.csv", "x\n1\n", **options)
    assert result.status == 2 and "zone_offsets" in result.err


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["0.12", "14%"], {"types": {"y": "number"}}, None),
        (["12", "14%"], {"types": {"y": "number"}}, [12, 14]),
        (["2024-03-30 24:00", "2024-03-31 00:00"], {}, None),
        (["2024-03-30 24:00"], {}, [datetime(2024, 3, 31)]),
        (["2024-03-01 10:00 IST"], {"date_format": ZONE_FORMAT}, None),
        (
            ["2024-03-01 10:00 CET"],
            {"date_format": ZONE_FORMAT},
            [datetime(2024, 3, 1, 9, tzinfo=UTC)],
        ),
    ],
)
def test_conversion_keeps_ambiguous_cells_as_text(clean, cells, options, expected):
    content = "x,y\n" + "".join(f"1,{cell}\n" for cell in cells)
    assert clean("in.csv", content, output="out.parquet", **options).status == 0
    assert pl.read_parquet("out.parquet")["y"].to_list() == (expected or cells)
