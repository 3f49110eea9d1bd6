import copy

import polars as pl
import pytest

from outlier_pipeline import Pipeline, SpecError

DATA = pl.DataFrame(
    {"id": range(30), "x": range(30), "y": range(30, 60), "z": range(30), "g": list("ab") * 15}
)
COMMON = {"action": "keep", "reason": "Test."}
SPEC = {
    "key": "id",
    "derive": {"half": "y / 2", "quarter": "half / 2", "unused": "x + 1"},
    "rules": [
        {**COMMON, "name": "first", "column": "x", "detector": "range", "max": 25},
        {**COMMON, "name": "middle", "column": "z", "detector": "percentile", "upper": "99%"},
        {**COMMON, "name": "last", "column": "x", "detector": "mad", "where": "quarter > 0"},
    ],
}


def create_changed_pipeline(section, change):
    spec = copy.deepcopy(SPEC)
    rules = {rule["name"]: rule for rule in spec["rules"]}
    (rules | {"top": spec, "derive": spec["derive"]})[section].update(change)
    return Pipeline.from_dict(spec)


@pytest.fixture(scope="module")
def lock(tmp_path_factory):
    path = tmp_path_factory.mktemp("lock") / "lock.json"
    Pipeline.from_dict(SPEC).fit(DATA).save(path)
    return path


@pytest.mark.parametrize(
    ("section", "change"),
    [
        ("last", {"reason": "Another.", "max_flagged": 0, "on_apply": "keep"}),
        ("last", {"threshold": "3.50", "detector": "modified_zscore", "side": "both"}),
        ("last", {"action": "drop", "flag_column": "odd", "score_column": "score"}),
        ("middle", {"upper": 0.99, "action": "cap"}),
        ("first", {"max": "25.0"}),
        ("derive", {"unused": "x + 2"}),
        ("top", {"checks": {"max_dropped": 1}, "exceptions": [{"key": 1, "reason": "Seen."}]}),
        ("top", {"input": {"path": "a.csv", "separator": ";"}, "output": "b.csv", "key": "z"}),
        ("top", {"input": {"types": {"g": "text"}}}),
    ],
    ids=str,
)
def test_lock_stays_valid_after_irrelevant_change(section, change, lock):
    pipeline = create_changed_pipeline(section, change)
    locked, refitted = pipeline.with_lock(lock).run(DATA), pipeline.run(DATA)
    assert [rule["upper"] for rule in locked.summary["rules"]] == [
        rule["upper"] for rule in refitted.summary["rules"]
    ]


@pytest.mark.parametrize(
    ("section", "change", "expected_message"),
    [
        ("last", {"threshold": 2.5}, '"last" has changed .threshold was 3.5 and is now 2.5'),
        ("last", {"column": "y"}, '"last".*columns'),
        ("last", {"detector": "iqr"}, '"last".*detector'),
        ("last", {"where": "quarter > 9"}, '"last".*where'),
        ("last", {"fit_where": "x < 9"}, '"last".*fit_where'),
        ("last", {"group_by": "g"}, '"last".*group_by'),
        ("last", {"side": "upper"}, '"last".*side'),
        ("last", {"action": "impute"}, '"last".*median'),
        ("last", {"action": "yeo_johnson", "where": None}, '"last".*transform'),
        ("last", {"name": "final"}, 'no rule "final"'),
        ("first", {"max": 20}, '"first".*max'),
        ("first", {"action": "cap"}, '"first".*action'),
        ("middle", {"action": "drop"}, '"middle".*action'),
        ("derive", {"half": "y / 3"}, '"last".*derive'),
        ("top", {"input": {"missing": ["0"]}}, '"first".*input.missing'),
        ("top", {"input": {"decimal": ","}}, '"first".*input.decimal'),
        ("top", {"rules": SPEC["rules"][1:]}, 'no longer has "first"'),
        ("top", {"rules": SPEC["rules"][::-1]}, '"last" has moved'),
    ],
    ids=str,
)
def test_stale_lock_error_names_rule_and_change(section, change, expected_message, lock):
    with pytest.raises(SpecError, match=f"stale: .*{expected_message}"):
        create_changed_pipeline(section, change).with_lock(lock)
