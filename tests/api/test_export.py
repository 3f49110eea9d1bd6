"""An exported suite, run by Great Expectations, finds the same values as the audit."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from outlier_pipeline import Pipeline
from outlier_pipeline.checks.export import export_suite
from outlier_pipeline.spec.gx import import_great_expectations

pytestmark = pytest.mark.great_expectations


def build_pipeline(rules, **settings):
    named = [
        {"name": name, "column": "x", "detector": "iqr", "action": "keep", "reason": "Test."} | rule
        for name, rule in rules.items()
    ]
    return Pipeline.from_dict({"rules": named, **settings})


def generate_sales(seed):
    rng, row_count = np.random.default_rng(seed), 600
    frame = pd.DataFrame(
        {
            "shop": rng.choice(["north", "north ", "o'south", None], row_count),
            "till": rng.choice([1, 2, np.nan], row_count),
            "x": (10 + rng.standard_t(2, row_count)).round(2),
            "age": rng.choice([30, 40, 50, 130, 999, np.nan], row_count),
            "tax": rng.choice([0.1, 0.2, 0.3, 5, -1], row_count, p=[0.3, 0.3, 0.3, 0.05, 0.05]),
        }
    )
    frame.loc[:2, ["shop", "x"]] = [["tiny", 900], ["tiny", -900], ["tiny", 10]]
    frame.loc[3:6, "x"] = [np.inf, -np.inf, np.nan, 0]
    return frame


def count_unexpected(suite, frame):
    with import_great_expectations() as gx:
        context = gx.get_context(mode="ephemeral")
        asset = context.data_sources.add_pandas("data").add_dataframe_asset("data")
        batch = asset.add_batch_definition_whole_dataframe("data").get_batch({"dataframe": frame})
        validation = batch.validate(
            gx.ExpectationSuite(**json.loads(json.dumps(suite, allow_nan=False)))
        )
    assert len(validation.results) == len(suite["expectations"])
    counts = Counter()
    for result in validation.results:
        counts[result.expectation_config.meta["rule"]] += result.result["unexpected_count"]
    return counts


RULES = {
    "upper": {"detector": "zscore", "side": "upper"},
    "shops": {"group_by": "shop"},
    "small shops": {"group_by": "shop", "small_groups": "overall", "detector": "mad"},
    "tills": {"group_by": "till", "detector": "percentile", "upper": "95%"},
    "logarithms": {"scale": "log"},
    "where": {"where": "(shop <> 'north' AND age BETWEEN 35 AND 200) OR till IS NULL"},
    "lists": {"where": "shop IN ('north', 'tiny') AND till NOT IN (2) AND tax > -0.5"},
    "no age": {"column": "age", "detector": "sentinel", "values": 999, "action": "set_null"},
    "old": {"column": "age", "detector": "range", "max": 120, "action": "drop"},
    "no till": {"column": "till", "detector": "missing"},
    "after drops": {"column": "tax", "action": "cap"},
}


def test_export_matches_audit_with_and_without_lock(tmp_path):
    rules = build_pipeline(RULES)
    for seed in (0, 1):
        generate_sales(seed).to_csv(path := tmp_path / f"{seed}.csv", index=False)
        suite, omissions = export_suite(rules, path)
        assert omissions == []
        audit_counts = Counter(rules.check(path).audit["rule"])
        assert set(audit_counts) == set(RULES)
        assert count_unexpected(suite, pd.read_csv(path)) == audit_counts
        rules = rules.fit(path)


def test_export_handles_boundary_values_typed_groups_and_markers():
    # Q1 is 0.2 and Q3 is 0.4, so the fence is 0.7. In floating point it is slightly below 0.7.
    x = [0.1, 0.2, 0.2, 0.3, 0.3, 0.4, 0.4, 0.7, 0.71, -200]
    frame = pd.DataFrame({"x": x, "single": np.float32(x), "open": True, "till": 7})
    rules = build_pipeline(
        {
            "fence": {"group_by": ["open", "till"], "min_group_size": 5},
            "single": {"column": "single", "detector": "range", "min": 0.2, "max": 0.4},
        },
        input={"missing": ["-200"]},
    )
    suite, _ = export_suite(rules, frame)
    expected = {"fence": 1, "single": 3}
    assert count_unexpected(suite, frame) == Counter(rules.run(frame).audit["rule"]) == expected


def test_export_from_lock_needs_no_data():
    frame = generate_sales(0).dropna(subset="till").astype({"till": int})
    locked = build_pipeline({"tills": {"group_by": "till"}}, input="absent.csv").fit(frame)
    suite, _ = export_suite(locked, None)
    assert count_unexpected(suite, frame) == {"tills": len(locked.run(frame).audit)}


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"target": {"detector": "hampel"}}, "hampel sets no fixed bounds"),
        ({"target": {"column": "double"}}, '"double" is not a column of the input'),
        ({"target": {"where": "age + 1 > 40"}}, "does more than compare"),
        ({"target": {"where": "NOT age > 40"}}, "does more than compare"),
        ({"target": {"group_by": "shop", "min_group_size": 999}}, "could judge no rows"),
        ({"target": {"group_by": ["shop", "till"], "small_groups": "overall"}}, "small groups"),
        ({"cap": {"action": "cap"}, "target": {}}, '"cap" edits "x" first'),
        (
            {"null": {"column": "age", "action": "set_null"}, "target": {"where": "age > 1"}},
            '"null" edits "age" first',
        ),
        ({"drop": {"action": "drop", "group_by": "shop"}, "target": {}}, '"drop" first removes'),
    ],
)
def test_export_omits_unsupported_rule_with_cause(rules, expected):
    suite, [omission] = export_suite(
        build_pipeline(rules, derive={"double": "x * 2"}), generate_sales(0)
    )
    assert omission.startswith('"target" is not exported: ')
    assert expected in omission
    assert "target" not in {entry["meta"]["rule"] for entry in suite["expectations"]}


@pytest.mark.parametrize("keys", [("1", "01"), ("NA", "")])
def test_export_omits_groups_that_pandas_merges(tmp_path, keys):
    rows = "".join(f"{key},{x}\n" for key in keys for x in range(10))
    (path := tmp_path / "in.csv").write_text("g,x\n" + rows)
    _, [omission] = export_suite(build_pipeline({"target": {"group_by": "g"}}), path)
    assert "pandas cannot distinguish" in omission
