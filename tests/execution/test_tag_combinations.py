"""Each tag combination gives the same results in memory, under a lock and on a cluster."""

import polars as pl
import pytest

from outlier_pipeline import Pipeline
from outlier_pipeline.spec import rule_parser
from tests.execution import tagged_rules
from tests.execution.datasets import written

pytestmark = pytest.mark.xdist_group("cluster")

FILES = {
    "a.csv": 'id,g,t,x,y,name\n1,p,2,2,5,AB\n2,q,1,1,5,"c,""d"\n3,p,1,1,900,007\n4,q,3,900,5,AB\n',
    "b.csv": "id,g,t,x,y,name\n5,p,4,3,,e1\n"
    "6,q,2,2,5,007\n7,p,3,4,5,7\n8,q,4,4,5,AB\n9,p,5,5,5,X\n",
}
ORDERED = {"column": "x", "group_by": "g", "order_by": "t"}
WRITE_EXPECTED = {"action": "test_write_expected"}
# Per combination: the rule, the audit fields to compare with their values, and the cleaned columns.
COMBINATIONS = {
    "text edit": (
        {"column": "name", "detector": "test_lowercase", **WRITE_EXPECTED},
        {
            "key": ["2", "5"],
            "action": ["test_write_expected", "keep"],
            "new_value": ['C,"D', None],
            "expected": ['C,"D', "E1"],
        },
        {"name": ["AB", 'C,"D', "007", "AB", "e1", "007", "7", "AB", "X"]},
    ),
    "joint cell edit": (
        {
            "columns": ["x", "y"],
            "detector": "test_far_cell",
            "score_column": "{column}_score",
            **WRITE_EXPECTED,
        },
        {"key": ["3", "4"], "column": ["y", "x"], "value": [900, 900], "new_value": [5, 3]},
        {
            "x": list("211332445"),
            "y": [*"5555", None, *"5555"],
            "y_score": ["0", "0", "895", "0", None, *"0000"],
        },
    ),
    "fitted arrays": (
        {
            "column": "y",
            "detector": "test_unlisted",
            "group_by": "g",
            "min_group_size": 3,
            "action": "drop",
        },
        {"key": ["3"], "group": ["p"]},
        {"id": list("12456789")},
    ),
    "ordered detector": (
        {"detector": "test_decrease", "action": "set_null", **ORDERED},
        {"key": ["5", "8"]},
        {"x": ["2", "1", "1", "900", None, "2", "4", None, "5"]},
    ),
    "ordered action": (
        {"detector": "range", "max": 100, "action": "test_copy_previous", **ORDERED},
        {"key": ["4"], "upper": [100], "new_value": [2]},
        {"x": list("211232445")},
    ),
    "equal values": (
        {"columns": ["name"], "detector": "test_repeated", "action": "drop"},
        {"key": ["4", "6", "8"], "note": ["row 1 of a.csv", "row 3 of a.csv", "row 1 of a.csv"]},
        {"id": list("123579")},
    ),
}


@pytest.fixture(autouse=True)
def register_rules(monkeypatch):
    monkeypatch.setattr(
        rule_parser,
        "DETECTORS_BY_NAME",
        {**rule_parser.DETECTORS_BY_NAME, **tagged_rules.DETECTORS},
    )
    monkeypatch.setattr(rule_parser, "_ACTIONS", {**rule_parser._ACTIONS, **tagged_rules.ACTIONS})


@pytest.mark.parametrize("combination", COMBINATIONS)
def test_executors_agree(combination, cluster, tmp_path):
    rule, expected_audit, expected_cells = COMBINATIONS[combination]
    (source := tmp_path / "in").mkdir()
    for name, content in FILES.items():
        (source / name).write_text(content)
    pipeline = Pipeline.from_dict({"key": "id", "rules": [rule | {"reason": "Test."}]})
    result = pipeline.run(source, output=f"{tmp_path}/memory/out/", report=tmp_path / "report.html")
    assert result.audit.select(*expected_audit).to_dict(as_series=False) == expected_audit
    cleaned = pl.concat(
        pl.read_csv(tmp_path / "memory/out" / name, infer_schema=False) for name in FILES
    )
    assert cleaned.select(*expected_cells).to_dict(as_series=False) == expected_cells

    pipeline.fit(source).save(tmp_path / "lock.json")
    locked = pipeline.with_lock(tmp_path / "lock.json")
    runs = {
        "lock": (locked, None),
        "cluster": (pipeline, cluster.address),
        "locked_cluster": (locked, cluster.address),
    }
    for name, (variant, address) in runs.items():
        other = variant.run(source, output=f"{tmp_path}/{name}/out/", cluster=address)
        assert written(tmp_path / name) == written(tmp_path / "memory"), name
        assert other.summary["rules"] == result.summary["rules"], name
