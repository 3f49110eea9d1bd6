import json

import jsonschema
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outlier_pipeline import Pipeline, SpecError
from outlier_pipeline.spec.loader import load_spec
from outlier_pipeline.spec.yaml_parser import parse_document

SPEC = b"""\
key: id
derive: {y: x * 2}
rules:
  - &rule {column: x, detector: iqr, threshold: 3, action: cap, reason: Test.}
  - <<: *rule
    where: "day > '2024-01-01'"
checks: {max_dropped: 1%}
"""
MUTATIONS = [b"", b"&a ", b"*a", b"<<: ", b"\t", b"\n", b"---\n", b"? ", b"[", b"{", b"!", b"\xff"]
MUTATIONS += [b"\0", b"%", b"|", b": ", b"null", b"'", b"1e999", b"(", b","]
ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("#" * 1_000_001, "over 1 MB", id="bytes"),
        pytest.param("rules: [" + "1," * 100_001 + "]", "100,000", id="nodes"),
        pytest.param(ALIAS_BOMB, "100,000", id="aliases"),
        pytest.param("rules: " + "[" * 51 + "]" * 51, "50 levels", id="levels"),
        pytest.param("rules: &a [*a]", "no anchor", id="cycle"),
        pytest.param("", "found nothing", id="empty"),
        pytest.param("rules:\n\t- a", "not tabs", id="tab"),
        pytest.param("rules: []\n---\nrules: []", "one YAML document", id="two"),
    ],
)
def test_from_yaml_rejects_invalid_document(tmp_path, text, message):
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(SpecError, match=message):
        Pipeline.from_yaml(tmp_path / "spec.yaml")


def test_load_spec_merges_anchored_keys(tmp_path):
    rules = load_spec(parse_document(SPEC, tmp_path / "spec.yaml")).rules
    assert [rule.detector.threshold for rule in rules] == [3, 3]


@settings(max_examples=300)
@given(st.integers(0, len(SPEC)), st.integers(0, 6), st.sampled_from(MUTATIONS))
def test_load_spec_errors_name_the_mutated_file(tmp_path_factory, start, length, mutation):
    mutated = SPEC[:start] + mutation + SPEC[start + length :]
    try:
        load_spec(parse_document(mutated, tmp_path_factory.getbasetemp(), "spec.yaml"))
    except SpecError as error:
        assert str(error).startswith("spec.yaml:")


def test_schema_rejects_option_of_another_detector(command):
    schema = json.loads(command("schema").out)
    rule = {"column": "x", "detector": "iqr", "threshold": 3, "action": "cap", "reason": "Test."}
    jsonschema.validate({"input": "in.csv", "rules": [rule]}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"rules": [rule | {"min": 0}]}, schema)


RULE = {"column": "x", "detector": "iqr", "action": "cap", "reason": "Test."}


@pytest.mark.parametrize(
    ("settings", "rule", "hint"),
    [
        ({"max_dropped": "1%"}, {}, "it belongs under checks:"),
        ({"max_flagged": "1%"}, {}, "it belongs under checks: or in a rule"),
        ({"separator": ";"}, {}, "it belongs under input:"),
        ({"input": ["a.csv", "b.csv"]}, {}, "a directory or a glob"),
        ({"checks": {"max_total_change": "2%"}}, {}, "name each column"),
        ({"key": ["a", "b"], "exceptions": [{"key": "1 | 2", "reason": "T."}]}, {}, r"\[a, b\]"),
        ({}, {"column": ["x", "y"]}, "write columns:"),
        ({}, {"detector": {"name": "iqr"}}, "its options are keys of the rule"),
        ({}, {"side": "right"}, 'called "upper"'),
        ({}, {"column": "numeric"}, "write columns: numeric"),
        ({}, {"column": None, "columns": "all"}, "write columns: numeric"),
    ],
)
def test_spec_error_includes_hint(settings, rule, hint):
    with pytest.raises(SpecError, match=f"hint: .*{hint}"):
        Pipeline.from_dict({**settings, "rules": [RULE | rule]}).run(pl.DataFrame({"x": [1, 2, 3]}))


@pytest.mark.parametrize(
    "content", [b"a,b\n1,2\n", b"1,2\n" * 300_000, bytes(range(256))], ids=["csv", "big", "binary"]
)
def test_run_hints_at_suggest_for_data_file(command, tmp_path, content):
    (tmp_path / "data").write_bytes(content)
    assert "run-pipeline suggest" in command("data").err
