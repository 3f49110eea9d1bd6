"""Records that are not data are copied, never evaluated, and listed in the summary."""

import csv
import json
import random
import re
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from outlier_pipeline.cli.main import main
from outlier_pipeline.io.formats.delimited import blocks

CAP = [{"action": "cap"}]
EXPORT = (
    "Report\nshop,x\n,kW\na,40\nb,900\nNorth Total,940\n# restarted\nchecked,by hand\n"
    "c,70\nd,50\nSouth Total,120\nPrinted today\n"
)
EXPORT_OPTIONS = {"total_pattern": "Total$", "skip_rows": [8], "footer_rows": 1}
EXPORT_LINES = {
    "preamble": [1],
    "units": [3],
    "total": [6, 11],
    "comment": [7],
    "skipped": [8],
    "footer": [12],
}


def read_summary(stem="out"):
    return json.loads(Path(f"{stem}.summary.json").read_text())


def get_listed_lines(description):
    return {kind: entry["lines"] for kind, entry in description["non_data_records"].items()}


def save_sheet(text):
    workbook = openpyxl.Workbook()
    for cells in csv.reader(text.splitlines()):
        workbook.active.append(
            [float(cell) if re.fullmatch(r"[\d.]+", cell) else cell or None for cell in cells]
        )
    workbook.save("in.xlsx")


def read_sheet(name):
    return list(openpyxl.load_workbook(name).active.values)


@pytest.mark.parametrize("block_bytes", [7, 4096])
@pytest.mark.parametrize("terminator", ["\n", "\r\n", "\r"])
def test_non_data_records_are_copied_and_listed(clean, monkeypatch, block_bytes, terminator):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    text = EXPORT.replace("\n", terminator)
    assert clean("in.csv", text, rules=CAP, **EXPORT_OPTIONS).status == 0
    assert Path("out.csv").read_bytes() == text.replace("900", "100").encode()
    assert get_listed_lines(read_summary()["input"]) == EXPORT_LINES


@pytest.mark.parametrize(("path", "count"), [("a.csv", 1), ("[ab].csv", 2)])
def test_non_data_records_are_counted_in_terminal(clean, command, path, count):
    for name in ("a.csv", "b.csv"):
        Path(name).write_text("Report\nsample,x\n,cfu/100mL\na,40\nb,50\n")
    expected = f"{2 * count} non-data records ({count} preamble, {count} units)"
    assert clean(path).status == 0
    assert expected in command("spec.yaml").out


def test_suggest_excludes_short_footnote(tmp_path, capsys):
    path = tmp_path / "in.csv"
    path.write_text(SHOPS + "\nSource: office\n")
    assert main(["suggest", str(path)]) == 0
    assert "footer_rows: 1" in capsys.readouterr().out


def test_non_data_records_are_omitted_from_another_format(clean):
    assert clean("in.csv", EXPORT, "out.parquet", CAP, **EXPORT_OPTIONS).status == 0
    assert pl.read_parquet("out.parquet")["x"].to_list() == [40, 100, 70, 50]
    assert get_listed_lines(read_summary()["input"]) == EXPORT_LINES


def test_non_data_rows_of_sheet_are_copied_and_listed(clean):
    save_sheet(EXPORT)
    result = clean("in.xlsx", output="out.xlsx", comment_prefix="#", **EXPORT_OPTIONS)
    assert result.status == 0, result.err
    assert read_sheet("out.xlsx") == [row for row in read_sheet("in.xlsx") if row != ("b", 900)]
    assert get_listed_lines(read_summary()["input"]) == EXPORT_LINES


@pytest.mark.parametrize("second_row", ["600,2,", "600,2,note"])
def test_unnamed_column_in_one_file_must_be_empty(clean, second_row):
    Path("a.csv").write_text(f"x,y,\n{second_row}\n")
    Path("b.csv").write_text("x,y\n5,1\n")
    result = clean("[ab].csv", rules=CAP)
    if second_row.endswith("note"):
        assert result.status == 2 and "a.csv, line 2" in result.err
    else:
        assert Path("out.csv").read_text() == "x,y\n100,2\n5,1\n"


LONG_GROUPS = "shop,x\n" + "".join("a,2\n" * 300 + f"{name} total,600\n" for name in "NS")
MIDDLE_TOTALS = LONG_GROUPS + "a,2\n" * 300
GROUPS = "g,shop,x\nN,a,5\nN,b,6\n{},,11\nS,a,7\nS,b,9\n{},,16\n"
STATEMENT = "day,text,x\n2024-01-01,a,5\n2024-01-02,b,6\n2024-01-03,c,8\n"
SHOPS = "g,shop,x\nN,a,5\nN,b,6\nS,c,10\n"
LONG_TSV = "id\tnote\tx\n" + "1\tplain\t5\n" * 4000
LONG_CSV = "note,x,id\n" + "plain,5,1\n" * 4000


@pytest.mark.parametrize(
    ("text", "line", "options", "row_count"),
    [
        (
            "g,x\na,5\nb,6\nSubtotal,11\nc,7\nTotal,18\n",
            4,
            {"total_pattern": "^Subtotal$|^Total$"},
            3,
        ),
        ("g,x\nTotal,18\na,5\nb,6\nc,7\n", 2, {"total_pattern": "^Total$"}, 3),
        pytest.param(LONG_GROUPS, 302, {"total_pattern": "total$"}, 600, id="long_groups"),
        pytest.param(MIDDLE_TOTALS, 302, {"total_pattern": "total$"}, 900, id="middle_totals"),
        (GROUPS.format("", ""), 4, {"skip_rows": [4, 7]}, 4),
        (GROUPS.format("N Ergebnis", "S Ergebnis"), 4, {"total_pattern": "Ergebnis$"}, 4),
        (GROUPS.format("N total (t)", "S total (t)"), 4, {"total_pattern": "total .t.$"}, 4),
        (STATEMENT + "Closing balance,,519\n", 5, {"footer_rows": 1}, 3),
        (STATEMENT + "\nKontostand,,519\n", 6, {"footer_rows": 1}, 3),
        (SHOPS + "All,,21\n", 5, {"footer_rows": 1}, 3),
        (SHOPS + "Average,,7\n", 5, {"footer_rows": 1}, 3),
        (SHOPS + "\nPrinted on,2024-03-01,\n", 6, {"footer_rows": 1}, 3),
        ("g,x\na,10.1\nb,11.2\nc,12.3\nTotal,33.7\n", 5, {"footer_rows": 1}, 3),
        ("t,x\n1,5\n2,6\n\nSource: office\n# end\nNote: draft\n", 5, {"footer_rows": 3}, 2),
        ("t,x\nticks,furlongs\n1,5\n2,6\n", 2, {"skip_rows": [2]}, 2),
        ("g,x\na,5\n# paused, briefly\nb,6\n", 3, {"comment_prefix": "#"}, 2),
        pytest.param(LONG_TSV + '2\t"a\t6\n3\tb"\t7\n', 4002, {"quote": "none"}, 4002, id="quote"),
        pytest.param(LONG_CSV + '"a \\"b\\", c",6,2\n', 4002, {"escape": "\\"}, 4001, id="escape"),
    ],
)
def test_ambiguous_record_error_names_line_and_option(clean, text, line, options, row_count):
    result = clean("in.csv", text)
    [(key, value)] = options.items()
    assert result.status == 2 and f"line {line}:" in result.err
    assert re.search(rf"input\.{key}: ['\"]?{re.escape(str(value))}", result.err)
    assert clean("in.csv", **options).status == 0
    assert read_summary()["rows"]["input"] == row_count


@pytest.mark.parametrize(
    "body",
    [
        "Shell,5,a\nTotal,9,b\nBP,7,c\nTotal,8,d\n",
        "Shell,5,a\nBP,7,b\nTotal,12,c\nEsso,3,d\n",
        "#123,5,a\n#124\n#125,,\n#126,7,b\n",
        "#summer,5,a\n#winter\n#N/A,6,b\n# of visits,7,c\n",
        "a,5,p\nb,6,q\nNew York,,\n",
        "a,5,p\nNew York\nSan Jose\n",
        "m,,\nb,6,q\nc,7,r\n",
        "a,5,p\nb,6,q\n,11,r\nc,7,s\nd,9,t\n",
        "a,5,p\nb,6,q\nc,8,r\nNew York,7,\n",
        "Poor,5,p\nGood,9,q\nAverage,7,r\n",
    ],
)
def test_data_record_resembling_non_data_is_a_row(clean, body):
    assert clean("in.csv", "shop,x,note\n" + body).status == 0
    summary = read_summary()
    assert summary["rows"]["input"] == body.count("\n")
    assert "non_data_records" not in summary["input"]


@pytest.mark.parametrize("first_row", ["A,B,", "s1,<0.5,n.d.", "s1,lost,void"])
def test_first_row_without_numbers_is_not_units(clean, first_row):
    rules = [{"detector": "not_numeric", "column": "x", "action": "keep"}]
    text = f"sample,x,y\n{first_row}\ns2,6,1\ns3,7,2\ns4,lost,3\ns5,8,4\n"
    assert clean("in.csv", text, rules=rules).status == 0
    assert read_summary()["rows"]["input"] == 5


def test_data_rows_overrides_classification(clean):
    rules = [{"detector": "not_numeric", "column": "x", "action": "drop"}]
    assert clean("in.csv", "t,x\ns,m\n1,5\n", rules=rules, data_rows=[2]).status == 0
    assert Path("out.csv").read_text() == "t,x\n1,5\n"


@pytest.mark.parametrize(
    ("text", "options", "notes"),
    [
        ('x,note\n900,"pipe 5\\""\n5,"a\\\\b"\n', {}, ['pipe 5"', "a\\b"]),
        ('x,note\n900,"C:\\dir\\"\n5,5" pipe\n', {}, ["C:\\dir\\", '5" pipe']),
        ('x\tnote\n900\t"Best\n5\tpipe 5"\n', {}, ['"Best', 'pipe 5"']),
        ('x\tnote\n900\t"two\nlines"\n5\t"b"\n', {}, ["two\nlines", "b"]),
        ("x,note\n900,'a,''b'\n5,\"c\n", {"quote": "'"}, ["a,'b", '"c']),
        ('x,note\n900,"a\n5,b"\n', {"quote": "none"}, ['"a', 'b"']),
        ('x,note\n900,a\n// see,"b\n5,"c"\n', {"comment_prefix": "//"}, ["a", "c"]),
        ('   x  note\n 900  "a b" \n   5     c\n', {}, ["a b", "c"]),
        ("x note y\n900  1\n5 c 2\n", {"separator": " "}, [None, "c"]),
        ('x,note\n900,"a"" b\n5,"c"\n', {}, ['"a"" b', "c"]),
    ],
)
def test_syntax_is_parsed_and_preserved(clean, text, options, notes):
    assert clean("in.csv", text, rules=CAP, **options).status == 0
    assert Path("out.csv").read_text() == text.replace("900", "100")
    assert clean("in.csv", output="typed.parquet", rules=CAP, **options).status == 0
    assert pl.read_parquet("typed.parquet")["note"].to_list() == notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"skip_rows": 3}, "header_row: 4"),
        ({"quote": "ab"}, "the word none"),
        ({"total_pattern": "("}, "regular expression"),
        ({"skip_rows": [2], "data_rows": [2]}, "line 2"),
    ],
)
def test_invalid_structure_option_is_rejected(clean, options, message):
    result = clean("in.csv", "x\n1\n", **options)
    assert result.status == 2 and message in result.err


def generate_table(rng):
    """Return the header, the units and the rows of a table with outliers and missing cells."""
    generators = {
        "shop": ("", lambda row: rng.choice(["Shell", "New York", "Total", f"#{row}", "b"])),
        "day": ("yyyy-mm-dd", lambda row: f"2024-01-{row + 1:02}"),
        "y": (rng.choice(["m/s", "[kW]", "ticks"]), lambda row: f"{rng.uniform(1, 9):.2f}"),
        "x": (
            rng.choice(["degC", "%", "furlongs"]),
            lambda row: rng.choices([f"{rng.uniform(1, 99):.2f}", "950.5", ""], [8, 1, row > 1])[0],
        ),
    }
    header = ["x", *rng.sample(["shop", "day", "y"], rng.randint(1, 3))]
    rng.shuffle(header)
    rows = [[generators[name][1](row) for name in header] for row in range(rng.randint(6, 20))]
    return header, [generators[name][0] for name in header], rows


def wrap_table(rng, header, units, rows):
    """Return the records of the table inside a random preamble, comments, units and footer."""
    preamble = [["Report"], ["Site:", "North"], ["Year:", "2024"], ["# x", " in kW"], []]
    comments = [["# restarted"], ["# paused", " briefly"], ["## 12"], ['# 5" pipe'], []]
    total = sum(float(row[header.index("x")] or 0) for row in rows)
    label = next(name for name in header if name != "x")
    totals = [{"x": f"{total:.2f}", label: "Grand total"}.get(name, "") for name in header]
    footers = [[], ["Source: survey office"], ["Note: provisional", " may change"], ["# end"]]
    records = [*rng.sample(preamble, rng.randint(0, 4)), header, *[units] * rng.randint(0, 1)]
    for row in rows:
        records += [*rng.sample(comments, rng.random() < 0.08), row]
    if rng.random() < 0.3:
        records += [*[totals] * rng.randint(0, 1), *rng.sample(footers, rng.randint(0, 3))]
    if rng.random() < 0.3:
        return [record + [""] * (len(header) - len(record)) for record in records]
    return records


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
@pytest.mark.parametrize("selection", [{"column": "x"}, {"columns": "numeric"}])
def test_wrapped_table_has_same_decisions_or_error_with_line(clean, selection, extension):
    rules = [
        selection | {"detector": "range", "max": 100, "action": "cap"},
        selection | {"detector": "missing", "action": "impute"},
    ]

    def run_records(records):
        text = "".join(",".join(record) + "\n" for record in records)
        save_sheet(text) if extension == "xlsx" else Path("in.csv").write_text(text)
        result = clean(f"in.{extension}", output="out.jsonl", rules=rules)
        names = ["out.jsonl", "out.audit.csv"] if result.status == 0 else []
        return result, [Path(name).read_text() for name in names]

    seeds, success_count = range(40 if extension == "csv" else 15), 0
    for seed in seeds:
        rng = random.Random(seed)
        header, units, rows = generate_table(rng)
        result, expected = run_records([header, *rows])
        assert result.status == 0, (seed, result.err)
        result, actual = run_records(wrap_table(rng, header, units, rows))
        if result.status:
            assert result.status == 2 and re.search(r"(line|row) \d+", result.err), seed
        else:
            assert actual == expected, seed
            success_count += 1
    assert success_count >= len(seeds) / 4
