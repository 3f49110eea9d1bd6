import csv
import json
import subprocess
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

from outlier_pipeline.io.formats.registry import resolve_format
from outlier_pipeline.io.formats.review_file import read_review_file

SPEC = """\
input: in.csv
output: out.csv
key: id
rules:
  - {name: high, column: x, detector: range, max: 10, action: cap, reason: Too high.}
exceptions: reviewed.csv
checks: {max_flagged: 0}
"""
DATA = "id,x,value\n1,5,a\n007,12,=1+1\n12345678901234567890,120,é\n4,999,d\n"
HEADER = "key,rule,value,decision,corrected_value,reason,by,until\n"
REVIEW = ("review", "spec.yaml", "--output", "reviewed.csv")


@pytest.fixture(autouse=True)
def input_files(command):
    Path("spec.yaml").write_text(SPEC)
    Path("in.csv").write_text(DATA)


def read_rows(name="reviewed.csv", **options):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **options))


def edit_review_file(name, **columns):
    cells = read_review_file(Path(name), name).cells
    edited = cells.with_columns(pl.Series(key, value, pl.String) for key, value in columns.items())
    resolve_format(Path(name)).write_frames(iter([edited]), Path(name))


def test_review_writes_flags_with_context_as_text(command):
    assert "Added 3 flags" in command(*REVIEW).out
    assert Path("reviewed.csv").read_bytes().startswith(b"\xef\xbb\xbfkey,")
    assert list(map(",".join, read_rows())) == [
        "key,rule,column,value,decision,corrected_value,reason,by,x,input.value",
        "'007,high,x,12,,,,,12,'=1+1",
        "'12345678901234567890,high,x,120,,,,,120,é",
        "4,high,x,999,,,,,999,d",
    ]


@pytest.mark.parametrize("extension", ["csv", "tsv", "xlsx", "parquet", "jsonl"])
def test_review_loop_passes_check(command, extension):
    name = f"reviewed.{extension}"
    Path("spec.yaml").write_text(SPEC.replace("reviewed.csv", name))
    assert "create it with `run-pipeline review" in command("check", "spec.yaml").err
    assert command("review", "spec.yaml", "--output", name).status == 0
    assert command("check", "spec.yaml").status == 1
    decisions = {"decision": ["Keep", "replace", "drop"], "corrected_value": [None, "2", None]}
    edit_review_file(name, **decisions, reason=["Seen."] * 3, by=["Ana"] * 3)
    result = command("spec.yaml")
    assert "3 decisions: 1 kept, 1 dropped, 1 replaced." in result.out
    assert [row[1] for row in read_rows("out.csv")] == ["x", "5", "12", "2"]
    assert (
        pl.read_csv("out.audit.csv", infer_schema=False)["note"].to_list()
        == ["reviewed by Ana"] * 3
    )
    content = Path(name).read_bytes()
    assert "Added 0 flags" in command("review", "spec.yaml", "--output", name).out
    assert Path(name).read_bytes() == content


def test_review_preserves_rows_and_appends_changed_value(command):
    header = "Key;rule;column;value;decision;reason;ticket"
    rows = ["'007;high;x;11,5;keep;Seen.;T-1", "4;high;x;999;;Ask Bo.;", "9;high;x;1;drop;Old.;"]
    Path("reviewed.csv").write_text("\n".join([header, *rows]))
    assert "Added 2 flags to reviewed.csv, which has 3 undecided" in command(*REVIEW).out
    actual = [";".join(row[:7]) for row in read_rows(delimiter=";")[1:]]
    assert actual[:3] == [rows[0].replace("11,5", "'11,5"), *rows[1:]]
    assert actual[3:] == ["'007;high;x;12;;;", "'12345678901234567890;high;x;120;;;"]


KEYS = ["007", "1E5", "1-2", "2024-01-31", "MAR1", "true", "1.50", "+49", "=A1", "@a", "'007", "'7"]
STABLE_KEYS = ["0", "-7", "12345678901", "SKU-1", "'t Hart", "a|b", "NA"]


@pytest.mark.parametrize("name", ["reviewed.csv", "reviewed.xlsx"])
@pytest.mark.parametrize("key", ["id", "[id, region]", "[region, id]"])
def test_review_keys_round_trip(command, name, key):
    keys = [*KEYS, *STABLE_KEYS]
    regions = [["x | y", None, "z\\"][index % 3] for index in range(len(keys))]
    pl.DataFrame({"id": keys, "region": regions, "x": 99}).write_csv("in.csv")
    Path("spec.yaml").write_text(
        SPEC.replace("key: id", f"key: {key}").replace("reviewed.csv", name)
    )
    command("review", "spec.yaml", "--output", name)
    if (name, key) == ("reviewed.csv", "id"):
        assert [row[0] for row in read_rows()[1:]] == [f"'{text}" for text in KEYS] + STABLE_KEYS
    edit_review_file(name, decision=["keep"] * len(keys), reason=["Seen."] * len(keys))
    summary = json.loads(command("check", "spec.yaml", "--json").out)
    assert (summary["status"], summary["review_files"][0]["keep"]) == ("passed", len(keys))


def test_review_file_accepts_decimal_comma_with_semicolons(command):
    Path("in.csv").write_text("id,x\n1,12.125\n")
    Path("reviewed.csv").write_text(
        "key;value;decision;corrected_value;reason\n1;12,125;replace;1,25;Typo."
    )
    command("spec.yaml")
    assert read_rows("out.csv")[1] == ["1", "1.250"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "4,,,,,,,\n4,,,yes,,Seen.,,", 'line 3: decision: expected keep, drop or replace'),
        (HEADER + "4,,,keep,,,,", "line 2: an entry with a decision requires a reason"),
        (HEADER + ",,,drop,,Seen.,,", "requires a key"),
        (HEADER + "4,,,replace,,Seen.,,", "requires corrected_value"),
        (HEADER + "4,,,keep,2,Seen.,,", "requires the decision replace"),
        (HEADER + "4,,,replace,two,Seen.,,", 'key "4" in reviewed.csv: corrected_value: expected'),
        (HEADER + "4,hihg,,keep,,Seen.,,", 'rule: expected "high", found "hihg"'),
        (HEADER + "4,,,keep,,Seen.,,3/4/2030", "until: expected a date"),
        ("key,decison,reason\n4,drop,Seen.", 'no column "decision"'),
        ("id,x\n4,1", 'no column "key"'),
    ],
)  # fmt: skip
def test_invalid_review_file_is_rejected_and_unchanged(command, text, message):
    Path("reviewed.csv").write_text(text)
    for result in (command("check", "spec.yaml"), command(*REVIEW)):
        assert result.status == 2
        assert message in result.err
    assert Path("reviewed.csv").read_text() == text


def test_summary_counts_entries_without_listing_them(command):
    rows = ["4,,,keep,,Seen.,,2030-01-31", "007,,,keep,,Seen.,,1/30/2030", "8,,,drop,,Seen.,,"]
    Path("reviewed.csv").write_text(HEADER + "\n".join(rows))
    summary = json.loads(command("check", "spec.yaml", "--json", "--as-of", "2030-01-31").out)
    [file] = summary["review_files"]
    assert [file[name] for name in ("entries", "keep", "expired", "unmatched")] == [3, 1, 1, 1]
    assert summary["exceptions"] == []


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "--output", "reviewed.csv"],
        ["run", "--audit", "reviewed.csv"],
        ["check", "--audit", "reviewed.csv"],
        ["check", "--markdown", "reviewed.csv"],
        ["review", "--output", "in.csv"],
        ["review", "--output", "out.audit.csv"],
    ],
)
def test_output_cannot_overwrite_protected_file(command, arguments):
    Path("reviewed.csv").write_text(HEADER)
    assert "would overwrite" in command(arguments[0], "spec.yaml", *arguments[1:]).err
    assert (Path("reviewed.csv").read_text(), Path("in.csv").read_text()) == (HEADER, DATA)


@pytest.mark.parametrize(
    ("edit_workbook", "expected"),
    [
        (lambda book, _: book.add_worksheet().write(0, 0, "Notes"), "other sheets"),
        (lambda _, sheet: sheet.write_comment("B2", "Ask Bo."), "a comment in cell B2"),
        (lambda _, sheet: sheet.write_formula("C2", '="A"', value="A"), "a formula in cell C2"),
    ],
)
def test_review_preserves_workbook_with_other_content(command, edit_workbook, expected):
    with xlsxwriter.Workbook("book.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["key", "decision", "reason"])
        sheet.write_row(1, 0, ["4", "keep", "Seen."])
        edit_workbook(workbook, sheet)
    content, arguments = Path("book.xlsx").read_bytes(), (*REVIEW[:3], "book.xlsx")
    assert f"book.xlsx has {expected}, which" in command(*arguments).err
    Path("in.csv").write_text("id,x\n4,999\n")
    assert "Added 0 flags" in command(*arguments).out
    assert Path("book.xlsx").read_bytes() == content


@pytest.mark.parametrize(("name", "unit"), [("reviewed.csv", "line"), ("reviewed.xlsx", "row")])
def test_review_preserves_file_with_title(command, name, unit):
    rows = [["Reviewed by Ana"], [], ["key", "decision", "reason"], ["4", "keep", "Seen."]]
    Path("reviewed.csv").write_text("\n".join(map(",".join, rows)))
    with xlsxwriter.Workbook("reviewed.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
    content = Path(name).read_bytes()
    assert f"text outside its table in {unit} 1," in command(*REVIEW[:3], name).err
    assert Path(name).read_bytes() == content


def test_review_creates_file_before_first_fit(command):
    Path("spec.yaml").write_text(SPEC + "lock: spec.lock.json\n")
    assert "no rule was evaluated" in command(*REVIEW).err
    assert len(read_rows()) == 1
    assert "cannot read the lock" in command(*REVIEW).err
    assert command("fit", "spec.yaml").status == 0
    assert "Added 3 flags" in command(*REVIEW).out


def test_review_omits_rows_without_key(command):
    Path("in.csv").write_text("id,x\n,50\n")
    assert "omitted 1 flag of rows whose key is missing" in command(*REVIEW).err
    assert len(read_rows()) == 1


def test_diff_reads_review_file_of_each_revision(command):
    Path("reviewed.csv").write_text(HEADER)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Add spec"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    Path("reviewed.csv").write_text(HEADER + "007,,,keep,,Seen.,,\n4,,,replace,9,Typo.,,\n")
    diff = json.loads(command("diff", "spec.yaml", "--against", "HEAD", "--json").out)
    assert (diff["released"], diff["changed"], diff["newly_flagged"]) == (1, 1, 0)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("columns: [x, y], detector: mahalanobis, threshold: 9", ["7", "r", "y", "x=7 | y=900"]),
        ("detector: condition, when: y > x + 100", ["7", "r", "", "x=7 | y=900"]),
        ("detector: condition, when: y > 100", ["7", "r", "y", "900"]),
        ("column: y, detector: condition, when: Y > 100", ["7", "r", "y", "900"]),
        ("column: double, detector: range, max: 200", ["7", "r", "double", "1800"]),
    ],
)
def test_review_names_cell_of_flag(command, rule, expected):
    y = [900 if index == 7 else index * 7 % 40 for index in range(40)]
    pl.DataFrame({"id": range(40), "x": range(40), "y": y}).write_csv("in.csv")
    rules = f"rules: [{{name: r, {rule}, action: drop, reason: Test.}}]\nderive: {{double: y * 2}}"
    Path("other.yaml").write_text(f"input: in.csv\nkey: id\n{rules}\n")
    assert "name the file under" in command("review", "other.yaml", *REVIEW[2:]).out
    assert [row[:4] for row in read_rows()[1:]] == [expected]
    edit_review_file("reviewed.csv", decision=["keep"], reason=["Seen."])
    assert "Added 0 flags" in command("review", "other.yaml", *REVIEW[2:]).out


def write_row_rule(rule, name="reviewed.csv"):
    rules = f"rules: [{{name: r, {rule}, action: drop, reason: Test.}}]"
    Path("spec.yaml").write_text(SPEC.partition("rules:")[0] + f"{rules}\nexceptions: {name}\n")


def write_points(x, y):
    rows = [(x, y) if index == 7 else (index, index * 7 % 40) for index in range(40)]
    pl.DataFrame(rows, ["x", "y"], orient="row").with_row_index("id").write_csv("in.csv")


@pytest.mark.parametrize("name", ["reviewed.csv", "reviewed.xlsx"])
@pytest.mark.parametrize("changed_point", [(8, 900), (7, 901)])
@pytest.mark.parametrize(
    "rule",
    [
        "detector: condition, when: y > x + 100",
        "column: x, detector: condition, when: y > 100",
        "columns: [y, x], detector: mahalanobis, threshold: 9",
    ],
)
def test_row_decision_stops_applying_when_any_cell_changes(command, rule, changed_point, name):
    write_row_rule(rule, name)
    write_points(7, 900)
    command("review", "spec.yaml", "--output", name)
    edit_review_file(name, decision=["keep"], reason=["Seen."])
    assert json.loads(command("check", "spec.yaml", "--json").out)["flagged_rows"] == 0
    write_points(*changed_point)
    assert json.loads(command("check", "spec.yaml", "--json").out)["flagged_rows"] == 1
    assert "Added 1 flag" in command("review", "spec.yaml", "--output", name).out


def test_row_decision_replaces_cell_of_named_column(command):
    write_row_rule("detector: condition, when: y > x + 100")
    write_points(7, 900)
    command(*REVIEW)
    edit_review_file("reviewed.csv", decision=["replace"], corrected_value=["9"], reason=["Typo."])
    assert "requires column" in command("spec.yaml").err
    edit_review_file("reviewed.csv", column=["y"])
    assert command("spec.yaml").status == 0
    assert read_rows("out.csv")[8] == ["7", "7", "9"]


@pytest.mark.parametrize("name", ["reviewed.csv", "reviewed.xlsx"])
def test_review_file_accepts_entry_that_resembles_total(command, name):
    Path("spec.yaml").write_text(SPEC.replace("reviewed.csv", name))
    Path("in.csv").write_text("id,x\na,50\nq,1\nb,70\nTotal,120\nr,2\ns,3\n")
    command(*REVIEW[:3], name)
    assert "which has 3 undecided rows" in command(*REVIEW[:3], name).out


def test_review_preserves_notes_among_entries(command):
    Path("reviewed.csv").write_text("key,decision,reason\n4,keep,Seen.\n# Ask Bo.\n\nSource: Ana\n")
    assert "Added 2 flags" in command(*REVIEW).out
    assert [row[0].lstrip("'") for row in read_rows()[1:4]] == ["4", "# Ask Bo.", "Source: Ana"]
