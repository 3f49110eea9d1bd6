"""`repair` on text. The tests of `cellwise` cover numbers."""

import polars as pl
import pytest

from outlier_pipeline import Pipeline
from outlier_pipeline.spec import rule_parser
from tests.execution import tagged_rules


@pytest.mark.parametrize(
    ("fallback", "expected"), [("keep", "e1"), ("set_null", None), ("impute", "E1")]
)
def test_repair_applies_fallback_to_text(fallback, expected, monkeypatch):
    monkeypatch.setattr(rule_parser, "DETECTORS_BY_NAME", tagged_rules.DETECTORS)
    rule = {"column": "name", "detector": "test_lowercase", "action": "repair", "reason": "Test."}
    pipeline = Pipeline.from_dict({"rules": [rule | {"fallback": fallback}]})
    result = pipeline.run(pl.DataFrame({"name": ["AB", "cd", "e1"]}))
    assert result.cleaned["name"].to_list() == ["AB", "CD", expected]
    assert result.audit["action"].to_list() == ["repair", fallback]
