import json
import subprocess
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

DATA = "id,x,y\na,1,10\nb,20,10\nc,30,10\n<b>|d,400,50\ne,-5,10\n"
KINDS = ("newly_flagged", "released", "changed")


def write_spec(name, *rules, **settings):
    common = {"name": "r", "column": "x", "detector": "range", "action": "cap", "reason": "Test."}
    spec = {"input": "in.csv", "key": "id", **settings, "rules": [common | rule for rule in rules]}
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(yaml.safe_dump(spec))


@pytest.fixture
def diff(command):
    Path("in.csv").write_text(DATA)

    def run_diff(*arguments):
        result = command("diff", *(arguments or ("old.yaml", "new.yaml")), "--json")
        assert result.status == 0, result.err
        return json.loads(result.out)

    return run_diff


def get_counts(spec_diff):
    return tuple(spec_diff[kind] for kind in KINDS)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([{"max": 100}], (0, 0, 0)),
        ([{"max": 100, "name": "renamed", "reason": "Another.", "column": "X"}], (0, 0, 0)),
        ([{"max": 100, "min": 0}], (1, 0, 0)),
        ([{"max": 25}], (1, 0, 1)),
        ([{"max": 500}], (0, 1, 0)),
        ([{"max": 100, "action": "drop"}], (0, 0, 1)),
        ([{"max": 100}, {"name": "s", "column": "y", "max": 20}], (0, 0, 1)),
        ([{"max": 100}, {"name": "s", "column": "y", "max": 20, "action": "keep"}], (0, 0, 0)),
        ([{"max": 100}, {"name": "s", "detector": "not_numeric", "action": "keep"}], (0, 0, 0)),
        ([], (0, 1, 0)),
    ],
)
def test_diff_counts_rows_by_outcome(rules, expected, diff):
    write_spec("old.yaml", {"max": 100})
    write_spec("new.yaml", *rules)
    assert get_counts(diff()) == expected


def test_diff_counts_exempted_row_as_released(diff):
    write_spec("old.yaml", {"min": 0, "action": "keep"})
    write_spec(
        "new.yaml", {"min": 0, "action": "keep"}, exceptions=[{"key": "e", "reason": "Test."}]
    )
    assert get_counts(diff()) == (0, 1, 0)


def test_diff_reports_rules_totals_and_samples(diff, command):
    write_spec("old.yaml", {"max": 100, "action": "drop"}, checks={"max_dropped": 0})
    write_spec("new.yaml", {"max": 25}, {"name": "s", "column": "y", "max": 20})
    spec_diff = diff()

    assert [(r["name"], r["old"], r["new"], *get_counts(r)) for r in spec_diff["rules"]] == [
        ("r", 1, 2, 1, 0, 1),
        ("s", None, 1, 1, 0, 0),
    ]
    assert spec_diff["totals"] == {
        "x": {"old": 46, "new": 66, "shift": 20},
        "y": {"old": 40, "new": 60, "shift": 20},
    }
    samples = [(sample["change"], sample["row"], sample["key"]) for sample in spec_diff["samples"]]
    assert samples == [("newly_flagged", 3, "c"), ("changed", 4, "<b>|d")]
    assert "cap x 30 to 25 (r)" in command("diff", "old.yaml", "new.yaml", "--markdown", "d.md").out
    html = MarkdownIt().enable("table").render(Path("d.md").read_text(encoding="utf-8"))
    assert "<td>&lt;b&gt;|d</td>" in html


def test_diff_lists_transforms_separately_from_rows(diff):
    write_spec("old.yaml")
    write_spec("new.yaml", {"column": "y", "detector": None, "action": "log"})
    spec_diff = diff()
    assert get_counts(spec_diff) == (0, 0, 0)
    assert spec_diff["transforms"]["old"] == []
    assert spec_diff["transforms"]["new"][0].startswith("log of y")


def test_diff_reads_new_input_for_both_specs(diff):
    write_spec("archive/old.yaml", {"max": 100}, input="absent.csv")
    write_spec("new.yaml", {"max": 500})
    assert get_counts(diff("archive/old.yaml", "new.yaml")) == (0, 1, 0)


def test_diff_distinguishes_rows_by_file(diff):
    Path("days").mkdir()
    Path("days/1.csv").write_text("id,x\na,400\n")
    Path("days/2.csv").write_text("id,x\nb,-5\n")
    write_spec("old.yaml", {"max": 100}, input="days")
    write_spec("new.yaml", {"min": 0}, input="days")
    spec_diff = diff()
    assert get_counts(spec_diff) == (1, 1, 0)
    assert [Path(sample["file"]).name for sample in spec_diff["samples"]] == ["2.csv", "1.csv"]


def commit_all():
    author = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-nm", "Rules"]):
        subprocess.run(["git", *author, *arguments], check=True, capture_output=True)


def test_diff_against_commit_uses_lock_of_each_side(diff, command):
    Path("history.csv").write_text("id,x\n" + "".join(f"{n},{n}\n" for n in range(-9, 40)))
    rule = {"detector": "knn", "action": "keep", "threshold": 1, "store_rows": True}
    settings = {"input": "../in.csv", "lock": "../locks/spec.json"}
    write_spec("specs/spec.yaml", rule, **settings)
    command("fit", "specs/spec.yaml", "--input", "history.csv")
    commit_all()
    against = "specs/spec.yaml", "--against", "HEAD"
    assert get_counts(diff(*against)) == (0, 0, 0)

    write_spec("specs/spec.yaml", rule | {"threshold": 1000}, **settings)
    stale = command("diff", *against)
    assert (stale.status, "stale" in stale.err, "--refit" in stale.err) == (2, True, True)
    assert not diff(*against, "--refit")["old"]["locked"]
    command("fit", "specs/spec.yaml", "--input", "history.csv")
    assert get_counts(diff(*against)) == (0, 1, 0)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("old.yaml --against nowhere", 'the commit "nowhere"\n  hint: check its name'),
        ("old.yaml --against=--all", "cannot find the commit"),
        ("old.yaml --against=", "it is empty"),
        ("new.yaml --against HEAD", "cannot read new.yaml"),
        ("old.yaml", "two specs"),
        ("old.yaml new.yaml --against HEAD", "two specs"),
        ("old.yaml new.yaml", "reads 5 rows"),
    ],
)
def test_diff_rejects_invalid_arguments(arguments, expected_message, diff, command):
    write_spec("old.yaml", {"max": 100})
    commit_all()
    write_spec("new.yaml", {"max": 100}, input={"path": "in.csv", "footer_rows": 1})
    result = command("diff", *arguments.split())
    assert result.status == 2
    assert expected_message in result.err


def test_diff_names_revision_of_corrupt_lock(diff, command):
    write_spec("spec.yaml", {"max": 100}, lock="spec.lock.json")
    Path("spec.lock.json").write_text("{}")
    commit_all()
    assert "HEAD:spec.lock.json is not" in command("diff", "spec.yaml", "--against", "HEAD").err


def test_diff_ignores_locking_of_transform(diff, command):
    rule = {"column": "y", "detector": None, "action": "box_cox"}
    write_spec("old.yaml", rule)
    write_spec("new.yaml", rule, lock="new.lock.json")
    assert command("fit", "new.yaml").status == 0
    assert diff()["transforms"] == {"old": [], "new": []}


def test_diff_outside_repository_suggests_two_specs(diff, command, monkeypatch, tmp_path):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    write_spec("old.yaml", {"max": 100})
    assert "diff OLD NEW" in command("diff", "old.yaml", "--against", "main").err


def test_diff_sample_names_imputed_column(command):
    Path("in.csv").write_text("id,x\na,1\nb,\n")
    write_spec("old.yaml")
    write_spec("new.yaml", {"detector": "missing", "action": "impute", "with": 7})
    assert "impute x to 7 (r)" in command("diff", "old.yaml", "new.yaml").out


def test_diff_compares_numeric_looking_text_as_text(diff):
    Path("in.csv").write_text("id,x\na,007\nb,A1\nc,B2\n")
    rule = {"detector": "allowed_values", "values": ["A1", "B2"], "action": "replace"}
    write_spec("old.yaml", rule | {"mapping": {"007": "7"}})
    write_spec("new.yaml", rule | {"mapping": {"007": "07"}})
    assert get_counts(diff()) == (0, 0, 1)


def test_diff_ignores_audit_value_type(diff):
    write_spec("old.yaml", {"max": 25})
    write_spec(
        "new.yaml",
        {"max": 25},
        {"name": "s", "column": "id", "detector": "whitespace", "action": "keep"},
    )
    assert get_counts(diff()) == (0, 0, 0)
