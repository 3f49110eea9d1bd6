"""The summary's notes and versions, and the effects of actions that reports read."""

import json
import pickle
import sys
from importlib.metadata import version

import numpy as np
import polars as pl

from outlier_pipeline import Pipeline
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.reporting.renderers.terminal import render_summary
from outlier_pipeline.reporting.step_effects import compute_values_after
from outlier_pipeline.reporting.summary import _read_versions, to_json

LOG_RULE = {"column": "x", "detector": "iqr", "scale": "log", "action": "keep", "reason": "Test."}


def run_log_rule():
    frame = pl.DataFrame({"x": [0.0] * 5 + [1, 2, 3, 4, 5]})
    return Pipeline.from_dict({"rules": [LOG_RULE]}).run(frame).summary


def test_note_keeps_attributes_when_pickled_and_is_text_in_json():
    summary = run_log_rule()
    [note] = pickle.loads(pickle.dumps(summary))["rules"][0]["notes"]
    assert (note.code, note) == ("unjudged", f"5 rows unjudged: {note.detail}.")
    assert json.loads(to_json(summary)) == summary


def test_terminal_omits_note_that_advice_repeats():
    text = render_summary(run_log_rule())
    assert "5 rows (50%) are unjudged" in text
    assert "5 rows unjudged" not in text


def test_versions_do_not_depend_on_imported_modules(monkeypatch):
    monkeypatch.delitem(sys.modules, "scipy", raising=False)
    assert _read_versions.__wrapped__()["scipy"] == version("scipy")


def test_values_after_keep_cells_that_the_action_left_unchanged():
    step_result = StepResult(
        *(None, None, "impute", None, None),
        values=np.array([1.0, 2.0, 3.0]),
        new_values=np.array([9.0, np.nan, np.nan]),
        actions=pl.Series(["impute", "keep", "set_null"]),
    )
    np.testing.assert_array_equal(compute_values_after(step_result), [9, 2, np.nan])
