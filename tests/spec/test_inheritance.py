import json
import pickle
import subprocess
from pathlib import Path

import jsonschema
import polars as pl
import pytest
import yaml

from outlier_pipeline import Pipeline, SpecError

BASE = """\
input: {path: data.csv, separator: ";"}
output: base.out.csv
lock: base.lock.json
key: id
derive: {double: x * 2}
rules:
  - {name: high, column: x, detector: range, min: -5, max: 10, action: cap, reason: Base.}
  - {name: low, column: x, detector: range, min: 0, action: drop, reason: Base.}
exceptions:
  - {key: "01", rule: low, reason: Refund.}
checks: {max_dropped: 50%, max_missing: {x: 0}}
"""
EXTENDS = "extends: common/base.yaml\n"


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture(autouse=True)
def base_files(command):
    write_files({"common/base.yaml": BASE, "common/data.csv": "id;x\n01;-1\n02;50\n03;900\n"})


def resolve_spec(command, text):
    write_files({"spec.yaml": text})
    result = command("validate", "spec.yaml", "--resolved")
    assert result.status == 0, result.err
    return yaml.safe_load(result.out)


def test_extends_merges_each_section(command):
    resolved = resolve_spec(
        command,
        EXTENDS
        + """\
derive: {triple: double + x}
rules:
  - {name: new, column: x, detector: missing, action: drop, reason: Own.}
  - {name: high, columns: [x], max: 100, min: null}
exceptions: [{key: "02", reason: Own.}]
checks: {max_dropped: null, max_flagged: 3, max_missing: {id: 1}}
""",
    )
    high = {"name": "high", "detector": "range", "max": 100, "action": "cap", "reason": "Base."}
    assert resolved.pop("rules")[0] == high | {"columns": ["x"]}
    assert resolved == {
        "input": {"path": "common/data.csv", "separator": ";"},
        "key": "id",
        "derive": {"double": "x * 2", "triple": "double + x"},
        "exceptions": [
            {"key": "01", "rule": "low", "reason": "Refund."},
            {"key": "02", "reason": "Own."},
        ],
        "checks": {"max_missing": {"x": 0, "id": 1}, "max_flagged": 3},
    }
    labels = [rule.label for rule in Pipeline.from_yaml("spec.yaml").spec.rules]
    assert labels == ["high", "low", "new"]


def test_resolved_spec_produces_same_result(command):
    write_files({"spec.yaml": EXTENDS + "rules: [{name: high, max: 100}]\n"})
    write_files({"flat.yaml": command("validate", "spec.yaml", "--resolved").out})
    for name in ("spec.yaml", "flat.yaml"):
        assert Pipeline.from_yaml(name).check().cleaned["x"].to_list() == [-1, 50, 100]


def test_disabled_rule_is_removed_with_its_exceptions(command):
    resolved = resolve_spec(command, EXTENDS + "rules: [{name: low, enabled: false}]\n")
    assert ([rule["name"] for rule in resolved["rules"]], resolved["exceptions"]) == (["high"], [])


def test_common_base_is_merged_once(command):
    write_files({"a.yaml": EXTENDS + "rules: [{name: high, max: 7}]\n", "b.yaml": EXTENDS})
    resolved = resolve_spec(command, "extends: [a.yaml, b.yaml]\n")
    assert (resolved["rules"][0]["max"], len(resolved["exceptions"])) == (7, 1)


@pytest.mark.parametrize(
    ("own_input", "expected"), [("own.csv", [4]), ("{decimal: ','}", [-1, 10, 10])]
)
def test_input_path_is_relative_to_its_file(own_input, expected):
    write_files({"own.csv": "id;x\n1;4\n", "spec.yaml": f"{EXTENDS}input: {own_input}\n"})
    pipeline = pickle.loads(pickle.dumps(Pipeline.from_yaml("spec.yaml")))
    assert pipeline.check().cleaned["x"].to_list() == expected


def test_from_dict_extends_file():
    spec = {"extends": "common/base.yaml", "rules": [{"name": "high", "max": None}]}
    frame = pl.DataFrame({"id": ["a"], "x": [900]})
    assert Pipeline.from_dict(spec).check(frame).cleaned["x"].to_list() == [900]
    with pytest.raises(SpecError, match=r"^spec\.rules\[0\]\.max: "):
        Pipeline.from_dict(spec | {"rules": [{"name": "high", "max": "x"}]})


@pytest.mark.parametrize(
    ("spec", "base", "expected"),
    [
        ("", BASE.replace("max: 10", "max: ten"), "common/base.yaml:7:60: max:"),
        ("", BASE.replace("x, detector", "y, detector"), 'common/base.yaml:7:26: no column "y"'),
        ("rules: [{name: low, min: ten}]", BASE, "spec.yaml:2:26: min:"),
        ("rules: [{name: hihg, max: 1}]", BASE, 'did you mean "high"'),
        ("rules: [{name: low}, {name: low}]", BASE, "spec.yaml:2:29: another rule is named"),
        ("rules: [{name: low, enabled: maybe}]", BASE, "spec.yaml:2:30: enabled: expected"),
        ("", "extends: ../spec.yaml", "cycle: spec.yaml -> common/base.yaml -> spec.yaml"),
        ("", "extends: absent.yaml", "common/base.yaml:1:10: cannot read the spec common/absent"),
        ("", "extends: [{a: b}]", "common/base.yaml:1:11: extends: expected the path"),
        ("", "a,b", "spec.yaml:1:10: the base spec common/base.yaml is not a YAML mapping"),
        ("", "key: a\nkey: b", "common/base.yaml:2:1: the key"),
        ("#" * 600_000, BASE + "#" * 600_000, "may not total over 1 MB"),
        (f"a: [{'1,' * 60_000}]", f"b: [{'1,' * 60_000}]", "100,000 YAML nodes"),
    ],
    ids=range(13),
)
def test_error_points_into_source_file(command, spec, base, expected):
    write_files({"spec.yaml": EXTENDS + spec, "common/base.yaml": base})
    result = command("check", "spec.yaml")
    assert result.status == 2
    assert expected in result.err


def test_inherited_check_is_reported_at_extends_line(command):
    write_files({"spec.yaml": "\n" + EXTENDS})
    checks = json.loads(command("check", "spec.yaml", "--json").out)["checks"]
    assert {check["line"] for check in checks} == {2}


def test_base_change_affects_hash_lock_and_diff(command):
    write_files({"spec.yaml": EXTENDS})
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Add specs"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    old_hash = json.loads(command("fit", "spec.yaml", "--json").out)["spec"]["sha256"]
    write_files({"common/base.yaml": BASE.replace("max: 10", "max: 100")})
    assert json.loads(command("check", "spec.yaml", "--json").out)["spec"]["sha256"] != old_hash
    assert "is stale" in command("check", "spec.yaml", "--lock", "spec.lock.json").err
    diff = json.loads(command("diff", "spec.yaml", "--against", "HEAD", "--json").out)
    assert (diff["released"], diff["changed"]) == (1, 1)


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [(["run", "--report"], ""), (["fit", "--lock"], ""), (["check", "--junit"], "unknown: 1")],
)
def test_output_cannot_overwrite_base_spec(command, arguments, extra):
    write_files({"spec.yaml": "extends: middle.yaml\n" + extra, "middle.yaml": EXTENDS})
    result = command(arguments[0], "spec.yaml", arguments[1], "common/base.yaml")
    assert "would overwrite" in result.err
    assert Path("common/base.yaml").read_text() == BASE


def test_schema_accepts_override_only_with_extends(command):
    validator = jsonschema.Draft202012Validator(json.loads(command("schema").out))
    rules = [{"name": "high", "max": 100, "where": None}, {"name": "low", "enabled": False}]
    assert validator.is_valid({"extends": ["base.yaml"], "rules": rules})
    assert validator.is_valid({"extends": "base.yaml"})
    assert not validator.is_valid({"rules": rules})
    assert not validator.is_valid({"extends": "base.yaml", "rules": [{"name": "a", "maxx": 1}]})
