"""Under a lock, detection depends only on the row, and a saved lock restores the exact fit."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from outlier_pipeline import Pipeline
from outlier_pipeline.engine.model import FittedModel, RuleFit, StepFit
from outlier_pipeline.execution.lock import deserialize_lock, serialize_lock
from outlier_pipeline.reporting.renderers import junit, markdown
from outlier_pipeline.reporting.renderers.spec_run_result import SpecRunResult
from outlier_pipeline.rules.actions import ACTIONS
from outlier_pipeline.rules.actions.transforms import Transform
from outlier_pipeline.rules.detectors.base import Fit
from outlier_pipeline.rules.detectors.registry import list_detectors

REQUIRED_OPTIONS = {
    "range": {"max": 12},
    "sentinel": {"values": [500]},
    "condition": {"when": "x > y + 3"},
    "not_numeric": {"column": "typed"},
    "not_date": {"column": "day"},
    "allowed_values": {"column": "city", "values": ["Lisbon"]},
    "pattern": {"column": "city", "regex": "[A-Za-z]+"},
    "rare": {"column": "city", "min_count": 2},
    "whitespace": {"column": "city"},
    "category_variant": {"column": "city"},
    "cellwise": {"flag_column": "{column}_flag", "score_column": "{column}_score"},
    "flatline": {"window": 3, "tolerance": 1},
    "rate_of_change": {"max_change": 9},
}
DETECTORS = [pytest.param(detector, id=detector.names[0]) for detector in list_detectors()]
ROW_INDEPENDENT_DETECTORS = [
    case for case in DETECTORS if case.values[0].tags.row_context == "none"
]


def generate_table(seed, row_count):
    random = np.random.default_rng(seed)
    x, y = random.normal(10, 1, (2, row_count))
    frame = pl.DataFrame({"g": random.choice(["a", "b"], row_count), "x": x, "y": y})
    return frame.with_columns(typed=pl.lit("1"), day=pl.lit("2024-01-31"), city=pl.lit("Lisbon"))


TRAINING = generate_table(0, 240)
OUTLIER_ROWS = {
    "g": list("abab"),
    "x": [500, -90, None, 13],
    "y": [9, 400, 9, 7],
    "typed": list("1?11"),
    "day": ["2024-01-31", "2024-02-30", None, "2024-01-31"],
    "city": ["Lisbon ", "LISBON", "Lsibon", None],
}
BATCH = pl.concat([pl.DataFrame(OUTLIER_ROWS), generate_table(1, 56)], how="vertical_relaxed")


def create_pipeline(detector, grouped):
    name = detector.names[0]
    rule = {"columns": ["x", "y"]} if detector.tags.column_mode == "joint" else {"column": "x"}
    rule |= {"detector": name, "action": "keep", "reason": "Test.", "flag_column": "flag"}
    tags = detector.tags
    rule |= {"score_column": "score"} if "score" in tags.outputs else {}
    rule |= {"group_by": "g", "small_groups": "overall"} if grouped and tags.requires_fit else {}
    rule |= {"store_rows": True} if tags.stores_training_rows else {}
    if tags.row_context != "none":
        rule.pop("small_groups", None)
    return Pipeline.from_dict({"rules": [rule | REQUIRED_OPTIONS.get(name, {})]})


@cache
def fit_and_run(detector, grouped):
    pipeline = create_pipeline(detector, grouped).fit(TRAINING)
    return pipeline, pipeline.run(BATCH).cleaned


@pytest.mark.parametrize("detector", ROW_INDEPENDENT_DETECTORS)
@settings(max_examples=6)
@given(rows=st.lists(st.integers(0, len(BATCH) - 1), min_size=1), grouped=st.booleans())
def test_locked_detection_is_independent_of_batch(detector, rows, grouped):
    pipeline, expected = fit_and_run(detector, grouped)
    flags = expected["flag" if "flag" in expected else "x_flag"]
    assert 0 < flags.sum() < len(expected)
    for batch in (rows[:1], rows[:1] * 200, rows):
        assert_frame_equal(pipeline.run(BATCH[batch]).cleaned, expected[batch], check_exact=True)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("detector", DETECTORS)
def test_lock_round_trips_and_refits_to_same_bytes(detector, grouped, tmp_path):
    pipeline, expected = fit_and_run(detector, grouped)
    pipeline.save(tmp_path / "first" / "lock.json")
    create_pipeline(detector, grouped).fit(TRAINING).save(tmp_path / "second" / "lock.json")
    reloaded = create_pipeline(detector, grouped).with_lock(tmp_path / "first" / "lock.json")
    reloaded.save(tmp_path / "third" / "lock.json")

    assert_frame_equal(reloaded.run(BATCH).cleaned, expected, check_exact=True)
    restored = deserialize_lock(pipeline.spec, serialize_lock(pipeline.spec, pipeline.fitted_model))
    assert_frame_equal(
        Pipeline(pipeline.spec, restored).run(BATCH).cleaned, expected, check_exact=True
    )
    assert_frame_equal(reloaded.run(BATCH).audit, pipeline.run(BATCH).audit, check_exact=True)
    assert read_files(tmp_path / "first") == read_files(tmp_path / "second")
    assert read_files(tmp_path / "first") == read_files(tmp_path / "third")


@pytest.mark.parametrize("name", [a.name for a in ACTIONS if issubclass(a, Transform)])
def test_lock_round_trips_transform(name, tmp_path):
    pipeline = Pipeline.from_dict({"rules": [{"column": "y", "action": name, "reason": "Test."}]})
    fit = pipeline.fit(TRAINING)
    fit.save(tmp_path / "lock.json")
    single_row = pipeline.with_lock(tmp_path / "lock.json").run(BATCH[:1]).cleaned
    assert_frame_equal(single_row, fit.run(BATCH).cleaned[:1], check_exact=True)


TEXT = st.none() | st.text(st.sampled_from('a |%7C25"\\\n\r\0é😀{:'), min_size=1)


@settings(max_examples=60)
@given(
    key_count=st.integers(1, 2),
    groups=st.dictionaries(
        st.tuples(TEXT, TEXT), st.tuples(st.none() | st.floats(), TEXT), min_size=1
    ),
)
def test_lock_round_trips_any_key_and_float(key_count, groups, tmp_path_factory):
    groups = {key[:key_count]: stats for key, stats in groups.items()}
    keys = pl.DataFrame(list(groups), {str(i): pl.String for i in range(key_count)}, orient="row")
    stats = pl.DataFrame(
        list(groups.values()), {"lower": pl.Float64, "note": pl.String}, orient="row"
    )
    rule = {"name": "r", "column": "x", "detector": "iqr", "action": "keep", "reason": "Test."}
    pipeline = Pipeline.from_dict({"rules": [rule | {"group_by": ["g", "h"][:key_count]}]})
    path = tmp_path_factory.mktemp("lock") / "lock.json"
    fit = FittedModel({}, {"r": RuleFit(("x",), (StepFit(keys, Fit(stats)),))})
    Pipeline(pipeline.spec, fit).save(path)

    step = pipeline.with_lock(path).fitted_model.rule_fits["r"].step_fits[0]
    assert step.group_keys.rows() == keys.rows()
    assert repr(step.group_fit.stats.rows()) == repr(stats.rows())
    json.loads(path.read_bytes(), parse_constant=pytest.fail)


def test_lock_diff_has_one_line_per_changed_group(tmp_path):
    rule = {"column": "x", "detector": "iqr", "group_by": "g", "action": "keep", "reason": "Test."}
    pipeline = Pipeline.from_dict({"rules": [rule]})
    pipeline.fit(TRAINING).save(tmp_path / "old.json")
    pipeline.fit(TRAINING.with_columns(pl.col("x") + (pl.col("g") == "b"))).save(
        tmp_path / "new.json"
    )
    old, new = ((tmp_path / name).read_text().splitlines() for name in ("old.json", "new.json"))
    changed = [a.split(":")[0].strip() for a, b in zip(old, new, strict=True) if a != b]
    assert changed == ['"checksum"', '"b"']


def test_format_1_lock_reproduces_released_summary(command, monkeypatch):
    directory = Path(__file__).parents[2] / "fixtures" / "format1"
    monkeypatch.chdir(directory)
    expected = json.loads((directory / "summary.json").read_text(encoding="utf-8"))
    actual = json.loads(command("check", "spec.yaml", "--json").out)

    for key in ("format", "status", "rows", "flagged_rows", "exceptions"):
        assert actual[key] == expected[key]
    keys = ("name", "column", "action", "judged", "unjudged", "flagged", "lower", "upper")
    for rule, expected_rule in zip(actual["rules"], expected["rules"], strict=True):
        assert [rule[key] for key in keys] == [expected_rule[key] for key in keys]
    assert actual["columns"]["price"] == expected["columns"]["price"]
    for report in (junit, markdown):
        assert "max_dropped" in report.render_ci_report([SpecRunResult("spec.yaml", expected)])
