import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from outlier_pipeline import Pipeline
from outlier_pipeline.api.suggest import profile, suggest_spec
from outlier_pipeline.api.suggest.input_detection import OpenedInput
from outlier_pipeline.api.suggest.paths import build_input_setting

VALUES = np.random.default_rng(0).normal(50, 5, 200).round(2)


def format_lines(template, values=VALUES):
    return "".join(template.format(value, row=row) + "\n" for row, value in enumerate(values))


def test_suggest_omits_empty_unnamed_columns(draft):
    text = draft("x;unused;;\n" + format_lines("{};;;").replace(".", ",")).text
    assert text.endswith("too few values to judge: unused\n")


@pytest.mark.parametrize(
    "name",
    ["no", "2024", "a: b #c", 'say "hi"', "it's", "*", "^a$", "numeric", "null", "[x], {y}",
     "größe", "two\nlines", "${HOME}", "a -- b; c", "back\\slash", "so " * 40 + "on", " padded "],
)  # fmt: skip
def test_suggest_quotes_any_column_name(draft, name):
    result = draft({"k": ["x"] * 400, name: np.append(np.zeros(200), [*VALUES[1:], 5000])})
    (step,) = result.summary["rules"]
    assert (step["judged"], step["flagged"]) == (200, 1)


def test_suggest_records_invalid_text(draft):
    result = draft("k,x\n" + format_lines("a,{}") + "a,see note\na,<0.5\n")
    assert result.spec["rules"][0]["detector"] == "not_numeric"
    assert result.count_flagged("x", "not_numeric") == 2


@pytest.mark.parametrize("template", ["{},{row}", "shop,2024-01-31,${}"])
def test_suggest_keeps_all_rows_of_headerless_file(draft, template):
    result = draft(format_lines(template))
    assert result.summary["rows"]["input"] == 200
    assert len(result.spec["input"]["columns"]) == template.count(",") + 1
    assert result.spec["rules"]


@pytest.mark.parametrize("header", ["land,2019,2020", "0,1,2"])
def test_suggest_treats_years_and_indices_as_header(draft, header):
    assert draft(f"{header}\n" + format_lines("7,{0},{0}")).summary["rows"]["input"] == 200


def test_suggest_skips_ambiguous_columns(draft):
    result = draft("day,cost,x\n" + format_lines("03/04/2024,${0},{0}") + "03/04/2024,€5,50\n")
    assert [rule["column"] for rule in result.spec["rules"]] == ["x"]
    assert "date_format" in result.text
    assert "currency" in result.text


def test_suggest_skips_duplicate_names(draft):
    result = draft("a,a,x\n" + format_lines("{0},{0},{0}"))
    assert [rule["column"] for rule in result.spec["rules"]] == ["x"]


def test_suggest_declares_totals_row(draft):
    result = draft("item,x\n" + format_lines("a,{}") + f"Total,{VALUES.sum():.2f}\n")
    assert result.spec["input"]["footer_rows"] == 1
    assert result.summary["rows"]["input"] == 200


@pytest.mark.parametrize("text", ["a,b\n", "a,b\nx,y\n", "a\n1\n"])
def test_suggest_drafts_no_rule_without_measurements(draft, text):
    assert draft(text).spec["rules"] == []


def test_suggest_handles_extreme_numbers(draft):
    result = draft("x\n" + format_lines("{}") + "inf\n-inf\n1e308\n-1e308\n")
    assert result.count_flagged("x") == 4


def test_suggest_scans_unsampled_rows_for_invalid_text(draft, monkeypatch):
    monkeypatch.setattr(profile, "MAX_SAMPLE_ROWS", 2000)
    values = np.random.default_rng(1).normal(50, 5, 64_000).round(2).tolist()
    values[41_234] = "broken"
    text = "id,x\n" + format_lines("{row},{}", values)
    result = draft(text)
    assert "sample of 2,000 rows" in result.text
    assert result.count_flagged("x", "not_numeric") == 1
    assert draft(text).text == result.text


def test_suggest_reads_typed_input(draft):
    pl.DataFrame({"x": VALUES, "nested": [[1]] * 200, "none": None}).write_parquet("data.parquet")
    assert draft(Path("data.parquet")).get_rules("x", "zscore")


def test_suggest_reads_directory(draft):
    Path("parts").mkdir()
    for name in "ab":
        Path(f"parts/{name}.csv").write_text("x\n" + format_lines("{}"))
    assert draft(Path("parts")).summary["rows"]["input"] == 400


def test_printed_draft_runs_from_any_directory(command):
    Path("data.csv").write_text("x\n" + format_lines("{}"))
    Path("far").mkdir()
    Path("far/spec.yaml").write_text(command("suggest", "data.csv").out)
    assert command("far/spec.yaml").status == 0


def test_suggest_rejects_existing_output(command):
    Path("data.csv").write_text("x\n1\n")
    result = command("suggest", "data.csv", "--output", "data.csv")
    assert (result.status, Path("data.csv").read_text()) == (2, "x\n1\n")
    assert "already exists" in result.err


def test_suggest_rejects_unknown_target(command):
    Path("data.csv").write_text("price\n1\n")
    result = command("suggest", "data.csv", "--target", "prise")
    assert result.status == 2
    assert 'did you mean "price"?' in result.err


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgresql://ann:s3:c@t@db/shop", "postgresql://ann:${DATABASE_PASSWORD}@db/shop"),
        ("postgresql://db/x?password=s3&a", "postgresql://db/x?password=${DATABASE_PASSWORD}&a"),
        ("postgresql://ann:${MINE}@db/shop", "postgresql://ann:${MINE}@db/shop"),
        ("postgresql://ann@corp:s3@db/x", "postgresql://ann@corp:${DATABASE_PASSWORD}@db/x"),
        ("postgresql://${ME}:s3@db/x", "postgresql://${ME}:${DATABASE_PASSWORD}@db/x"),
        ("postgresql://ann:s3${x@db/x", "postgresql://ann:${DATABASE_PASSWORD}@db/x"),
        ("postgresql://db:5432/x?user=ann@corp", "postgresql://db:5432/x?user=ann@corp"),
        ("postgresql://ann@db:5432/shop", "postgresql://ann@db:5432/shop"),
    ],
)  # fmt: skip
def test_build_input_setting_redacts_password(url, expected):
    assert (
        build_input_setting(OpenedInput(url, {"table": "t"}, None, None), None)["database"]
        == expected
    )


def test_suggest_reads_database_table(command):
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.execute("CREATE TABLE sales (amount REAL)")
        database.executemany("INSERT INTO sales VALUES (?)", [[v] for v in [*VALUES, 900.0]])
    spec = Path("specs/draft.yaml")
    spec.parent.mkdir()
    suggest_spec("shop.db", {"table": "sales"}, spec_path=spec)
    assert Pipeline.from_yaml(spec).run().audit["row"].to_list() == [201]


def test_suggest_rejects_output_in_input_directory(command):
    Path("parts").mkdir()
    Path("parts/a.csv").write_text("x\n1\n")
    result = command("suggest", "parts", "--output", "parts/spec.yaml")
    assert (result.status, Path("parts/spec.yaml").exists()) == (2, False)
    assert "within the input" in result.err
