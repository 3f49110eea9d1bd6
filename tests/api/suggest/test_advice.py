import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from outlier_pipeline import Pipeline
from outlier_pipeline.core.column import Column, ColumnType
from outlier_pipeline.core.sampling import sample_row_indices
from outlier_pipeline.engine.plan import build_plan
from outlier_pipeline.engine.table import Table
from outlier_pipeline.execution.in_memory import run_in_memory
from outlier_pipeline.reporting.advice import AdviceCollector
from outlier_pipeline.reporting.renderers.terminal import render_summary

RANDOM = np.random.default_rng(0)
GAUSSIAN, SKEWED = RANDOM.normal(100, 10, 1000), RANDOM.lognormal(3, 1, 1000)


def create_pipeline(*rules, **settings):
    rules = [{"action": "keep", "reason": "test", **rule} for rule in rules]
    return Pipeline.from_dict({"rules": rules, **settings})


def get_advice(data, *rules):
    entries = create_pipeline(*rules).run(pl.DataFrame(data)).summary["advice"]
    return {entry["kind"]: entry["message"] for entry in entries}


def test_advice_is_empty_for_suitable_rules():
    x = np.concatenate([GAUSSIAN, [-999] * 300, [np.nan] * 300, [400] * 3])
    rules = (
        {"column": "x", "detector": "sentinel", "values": [-999], "action": "set_null"},
        {"column": "x", "detector": "zscore", "action": "drop"},
        {"column": "x", "detector": "missing", "action": "impute"},
    )
    assert get_advice({"x": x}, *rules) == {}


def test_skew_advice_respects_scale_and_groups():
    rule = {"column": "x", "detector": "zscore"}
    assert "scale: log" in get_advice({"x": SKEWED}, rule)["skewed"]
    assert get_advice({"x": SKEWED}, rule | {"scale": "log"}) == {}
    mixed = {"x": GAUSSIAN + np.repeat([0, 900], [800, 200]), "g": ["a"] * 800 + ["b"] * 200}
    assert "skewed" in get_advice(mixed, rule)
    assert get_advice(mixed, rule | {"group_by": "g"}) == {}


@pytest.mark.parametrize(("limit", "is_reported"), [(95, False), (94, True)])
def test_flags_many_starts_above_five_percent(limit, is_reported):
    messages = get_advice({"x": range(1, 101)}, {"column": "x", "detector": "range", "max": limit})
    assert ('6% of "x" (6 of 100)' in messages.get("flags_many", "")) == is_reported


def test_moves_total_reports_revenue_of_drops():
    data = {"qty": [1] * 98 + [100, 1], "price": [2] * 98 + [50, 50]}
    rule = {"columns": ["qty", "price"], "detector": "modified_zscore", "action": "drop"}
    message = get_advice(data, rule)["moves_total"]
    assert '"qty" falls by 50.8% (199 to 98)' in message
    assert '"qty × price" falls by 96.3% (5,246 to 196)' in message


def test_moves_total_excludes_earlier_sentinels():
    rules = (
        {"column": "x", "detector": "sentinel", "values": [9999], "action": "set_null"},
        {"column": "x", "detector": "modified_zscore", "action": "cap"},
    )
    assert "(200 to 100)" in get_advice({"x": [1] * 99 + [101, 9999]}, *rules)["moves_total"]


def test_moves_total_ignores_total_near_zero():
    rule = {"detector": "condition", "when": "x > 2", "action": "drop"}
    assert get_advice({"x": [-1, 1] * 100 + [3]}, rule) == {}


def test_quota_advice_is_given_once_without_flags_many():
    rule = {"columns": ["a", "b"], "detector": "percentile", "lower": "5%", "upper": "95%"}
    entries = (
        create_pipeline(rule).run(pl.DataFrame({"a": GAUSSIAN, "b": SKEWED})).summary["advice"]
    )
    assert [entry["kind"] for entry in entries] == ["quota"]
    assert "10%" in entries[0]["message"]


def test_advice_reports_unjudged_rows_and_letter_case():
    data = {"x": GAUSSIAN[:100], "g": ["Oslo"] * 40 + ["OSLO"] * 40 + list("abcdefghijklmnopqrst")}
    messages = get_advice(data, {"column": "x", "detector": "iqr", "group_by": "g"})
    assert "20 rows (20%)" in messages["unjudged"]
    assert "small_groups" in messages["unjudged"]
    assert '"OSLO" / "Oslo"' in messages["letter_case"]


def test_advice_collector_merges_partitions():
    random, row_count = np.random.default_rng(1), 30_000
    data = {"qty": random.lognormal(0, 1, row_count), "price": random.lognormal(2, 1, row_count)}
    frame = pl.DataFrame(data | {"g": ["a"] * 15_000 + ["A"] * 15_000})
    rule = {"columns": ["qty", "price"], "detector": "zscore", "group_by": "g", "action": "drop"}
    fitted = create_pipeline(rule).fit(frame)
    spec, summary, merged = fitted.spec, fitted.run(frame).summary, AdviceCollector()
    for start, stop in [(0, 700), (700, 15_000), (15_000, row_count)]:
        columns = {
            name: Column(name, ColumnType("number"), x[start:stop]) for name, x in data.items()
        }
        columns["g"] = Column("g", ColumnType("text"), text=frame["g"][start:stop])
        plan, collector = (
            build_plan(spec, frame.columns, {}, is_text_input=False),
            AdviceCollector(),
        )
        run_in_memory(
            Table(spec, plan, columns, stop - start, str, start), fitted.fitted_model, [collector]
        )
        merged.merge(pickle.loads(pickle.dumps(collector)))
    assert {entry["kind"] for entry in summary["advice"]} == {
        "moves_total",
        "skewed",
        "letter_case",
    }
    assert merged.build_advice(spec, summary) == summary["advice"]


def test_sample_row_indices_are_even_and_aperiodic():
    rows = sample_row_indices(0, 64_000, 6)
    assert list(rows // 64) == list(range(1000))
    assert np.bincount(rows % 4).min() > 200


def test_render_summary_truncates_many_columns():
    frame = pl.DataFrame({f"c{i}": np.roll(SKEWED, i) for i in range(60)})
    rule = {"columns": "numeric", "detector": "zscore", "action": "cap"}
    text = render_summary(create_pipeline(rule).run(frame).summary)
    assert "(55 more)" in text
    assert len(text.splitlines()) < 35


def test_failed_check_is_printed_once(command):
    Path("data.csv").write_text("x\n1\n99\n")
    Path("spec.yaml").write_text(
        "input: data.csv\nchecks: {max_dropped: 0}\n"
        "rules: [{column: x, detector: range, max: 5, action: drop, reason: r}]"
    )
    result = command("spec.yaml")
    assert "FAILED  max_dropped" in result.out
    assert (result.out + result.err).count("the limit is 0") == 1


def get_total_advice(data, *rules, **settings):
    entries = create_pipeline(*rules, **settings).run(pl.DataFrame(data)).summary["advice"]
    return {entry["rule"]: entry["message"] for entry in entries if entry["kind"] == "moves_total"}


def test_moves_total_names_largest_contributor():
    rules = (
        {"name": "many", "detector": "condition", "when": "x <= 30", "action": "drop"},
        {"name": "large", "detector": "condition", "when": "x > 90", "action": "drop"},
    )
    ((rule, message),) = get_total_advice({"x": range(1, 101)}, *rules).items()
    assert rule == "large"
    assert "dropping 40 rows (with many)" in message
    assert "(5,050 to 3,630)" in message


def test_moves_total_attributes_cap_but_not_small_drop():
    data = {"age": [999] * 10 + [40] * 990, "n": [2] * 999 + [502]}
    rules = (
        {"name": "age", "column": "age", "detector": "range", "max": 120, "action": "drop"},
        {"name": "bulk", "column": "n", "detector": "modified_zscore", "action": "cap"},
    )
    ((rule, message),) = get_total_advice(data, *rules, derive={"twice": "2 * n"}).items()
    assert rule == "bulk"
    assert message.startswith("Through capping, ")
    assert '"n" falls by 20.8% (2,500 to 1,981)' in message
    assert '"twice" falls by 20.8%' in message


@pytest.mark.parametrize("action", ["drop", "cap"])
def test_moves_total_excludes_out_of_range_values(action):
    data = {"qty": [1] * 98 + [9000, 9000], "price": [2] * 97 + [9000, 9000, 2]}
    rule = {"columns": ["qty", "price"], "detector": "range", "max": 10, "action": action}
    assert get_total_advice(data, rule) == {}
    assert get_total_advice(data, rule, derive={"paid": "qty * price"}) == {}


def test_moves_total_includes_other_columns_of_range_drops():
    data = {"age": [40] * 99 + [999], "paid": [1] * 99 + [101]}
    rules = (
        {"name": "age", "column": "age", "detector": "range", "max": 120, "action": "drop"},
        {"column": "paid", "detector": "range", "min": 0},
    )
    assert 'total of "paid" falls by 50.5% (200 to 99). ' in get_total_advice(data, *rules)["age"]


def test_locked_advice_refers_to_batch():
    fitted = create_pipeline({"column": "x", "detector": "iqr"}).fit(pl.DataFrame({"x": GAUSSIAN}))
    summary = fitted.run(pl.DataFrame({"x": GAUSSIAN * 100})).summary
    (entry,) = AdviceCollector(is_locked=True).build_advice(fitted.spec, summary)
    assert "the lock was fitted on" in entry["message"]
    assert "threshold" not in entry["message"]
