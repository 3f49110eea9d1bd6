"""Invariants of every run, on generated tables and rules."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from benchmarks import yardstick
from outlier_pipeline import Pipeline

INTEGER_CELLS = st.none() | st.integers(0, 20) | st.sampled_from([-500, 999])
DETECTORS = st.sampled_from(
    [
        {"detector": "range", "min": 2, "max": 15},
        {"detector": "iqr", "min_spread": 1},
        {"detector": "iqr", "min_spread": 1, "group_by": "g", "min_group_size": 3},
        {"detector": "mad", "min_spread": 1, "where": "g <> 'b'", "side": "upper"},
        {"detector": "zscore", "min_spread": 1, "threshold": 1.5},
    ]
)
RULES = st.lists(
    st.builds(
        lambda detector, columns, action: {**detector, "columns": columns, "action": action},
        DETECTORS,
        st.sampled_from([["x"], ["y"], ["y", "x"]]),
        st.sampled_from(["drop", "cap", "keep", "set_null", "impute"]),
    ),
    min_size=1,
    max_size=3,
)
ROWS = st.lists(
    st.tuples(st.sampled_from(["a", "b", None]), INTEGER_CELLS, INTEGER_CELLS),
    min_size=5,
    max_size=30,
)
HEAVY_MODULES = {"sklearn", "scipy", "numba", "pandas", "pyarrow", "great_expectations", "dask"}
HEAVY_MODULES |= {"jinja2", "matplotlib"}


def build_frame(rows):
    schema = {"g": pl.String, "x": pl.Int64, "y": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row").with_row_index("id", 1).cast({"id": pl.Int64})


def build_pipeline(rules, columns="gxy"):
    rules = [rule | {"reason": "Test."} for rule in rules]
    checks = {"max_unjudged": "100%", "max_missing": dict.fromkeys(columns, "100%")}
    return Pipeline.from_dict({"key": "id", "rules": rules, "checks": checks})


def replay_audit(frame, audit):
    rows = dict(enumerate(frame.to_dicts(), 1))
    dropped = set()
    for entry in audit.iter_rows(named=True):
        row = rows[entry["row"]]
        assert row[entry["column"]] == entry["value"]
        if entry["action"] == "drop":
            dropped.add(entry["row"])
        elif entry["action"] != "keep":
            row[entry["column"]] = entry["new_value"]
    return [row for number, row in rows.items() if number not in dropped]


@settings(max_examples=60)
@given(ROWS, RULES)
def test_audit_replay_reproduces_output(rows, rules):
    frame = build_frame(rows)
    with TemporaryDirectory() as name:
        directory = Path(name)
        frame.write_csv(directory / "in.csv")
        summary = (
            build_pipeline(rules).run(directory / "in.csv", output=directory / "out.csv").summary
        )
        cleaned = pl.read_csv(directory / "out.csv", schema=frame.schema)
        dropped = pl.read_csv(directory / "out.dropped.csv", schema=frame.schema)
        audit = pl.read_csv(directory / "out.audit.csv", infer_schema_length=None)

    assert cleaned.to_dicts() == replay_audit(frame, audit)
    assert_frame_equal(dropped, frame.join(cleaned, on="id", how="anti", maintain_order="left"))
    assert summary["rows"] == {"input": len(rows), "output": len(cleaned), "dropped": len(dropped)}
    first = summary["rules"][0]
    assert sum(first[key] for key in ("judged", "missing", "skipped", "unjudged")) == len(rows)
    assert sum(rule["flagged"] for rule in summary["rules"]) == len(audit)


@settings(max_examples=40)
@given(ROWS, RULES)
def test_audit_is_equal_for_csv_parquet_and_frame(rows, rules):
    frame, pipeline = build_frame(rows), build_pipeline(rules)
    with TemporaryDirectory() as name:
        for extension in ("csv", "parquet"):
            path = Path(name, f"in.{extension}")
            getattr(frame, f"write_{extension}")(path)
            assert_frame_equal(
                pipeline.check(path).audit, pipeline.run(frame).audit, check_exact=True
            )


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["007", "1.50", "1e3", " 4", '"5"', "", "NA", "-0", "900"]),
            st.sampled_from(["", "é", '"a, b"', '"two\nlines"', '"say ""hi"""', " x ", "=1+1"]),
        ),
        min_size=1,
        max_size=12,
    ),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff"]),
    st.booleans(),
)
def test_run_without_changes_copies_bytes(rows, newline, byte_order_mark, ends_in_newline):
    lines = ["id,x,note", *(f"{n},{x},{note}" for n, (x, note) in enumerate(rows))]
    content = (byte_order_mark + newline.join(lines) + newline * ends_in_newline).encode()
    rules = [
        {"column": "x", "detector": "iqr", "action": "keep"},
        {"column": "x", "detector": "range", "max": 1e6, "action": "cap"},
    ]
    with TemporaryDirectory() as name:
        Path(name, "in.csv").write_bytes(content)
        build_pipeline(rules, ["x"]).run(Path(name, "in.csv"))
        assert Path(name, "in.cleaned.csv").read_bytes() == content


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_output_is_independent_of_thread_count(tmp_path, extension):
    yardstick.generate_sales(str(tmp_path / f"in.{extension}"), 150_000)
    (tmp_path / "spec.yaml").write_text(
        f"input: in.{extension}\noutput: out.{extension}{yardstick.SPEC}"
    )

    def run_and_read_outputs(thread_count):
        subprocess.run(
            [sys.executable, "-m", "outlier_pipeline", str(tmp_path / "spec.yaml"), "--quiet"],
            env=os.environ | {"POLARS_MAX_THREADS": thread_count, "OMP_NUM_THREADS": thread_count},
            check=True,
        )
        names = (f"out.{extension}", f"out.dropped.{extension}", "out.audit.csv")
        return [(tmp_path / name).read_bytes() for name in names]

    assert run_and_read_outputs("1") == run_and_read_outputs("2")


def test_iqr_run_imports_no_heavy_module(tmp_path):
    pl.DataFrame({"x": np.r_[np.arange(20), 900]}).write_csv(tmp_path / "in.csv")
    rule = {"column": "x", "detector": "iqr", "where": "x > 0", "action": "cap", "reason": "Test."}
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump({"input": "in.csv", "rules": [rule]}))
    program = (
        "import sys; from outlier_pipeline.cli.main import main;"
        "assert main([sys.argv[1]]) == 0; print(*sys.modules)"
    )
    command = [sys.executable, "-c", program, str(tmp_path / "spec.yaml")]
    modules = set(
        subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    )
    assert "polars" in modules
    assert not HEAVY_MODULES & modules
