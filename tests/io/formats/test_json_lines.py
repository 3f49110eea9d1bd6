import json
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

from outlier_pipeline.io.formats.jsonl import reader


@pytest.fixture(autouse=True, params=[16, 1 << 20])
def block_size(request, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_BYTES", request.param)


def read_records(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def test_rewrite_copies_unedited_bytes(clean):
    lines = [
        '\ufeff{"x": 1.50, "id": 12345678901234567890123, "é": "\\u00e9"}\r\n',
        "\n",
        '{"in": {"x": 900}, "note": ",\\"x\\": 900", "x" : 900 , "z": 1.0}\n',
        '{"x":-3}\n',
        '{"note": "a", "x": 9e2, "tags": [{"x": 1}]}\n',
        "{}",
    ]
    rules = [{"action": "cap"}, {"min": 0}]
    assert clean("in.jsonl", "".join(lines), "out.jsonl", rules).status == 0
    assert Path("out.dropped.jsonl").read_bytes().decode() == "\ufeff" + lines.pop(3)
    expected = "".join(lines).replace('"x" : 900', '"x" : 100').replace("9e2", "100")
    assert Path("out.jsonl").read_bytes().decode() == expected


def test_rewrite_adds_missing_keys(clean):
    rules = [
        {"column": "x", "detector": "missing", "action": "impute", "with": 7, "flag_column": "f"}
    ]
    clean("in.jsonl", '{"x":1}\n{"in":{"x":2}}\n{ }\n{"x":null}\n', "out.jsonl", rules)
    assert read_records("out.jsonl") == [
        {"x": 1, "f": False},
        {"in": {"x": 2}, "x": 7, "f": True},
        {"x": 7, "f": True},
        {"x": 7, "f": True},
    ]


def test_types_are_unified_across_blocks(clean):
    first = {"x": 1, "id": 2**62 + 1, "huge": 1, "mixed": 1, "n": {"a": [1]}, "day": "2024-01-31"}
    last = {"x": 2.5, "huge": 10**22 + 1, "mixed": [True], "n": {"b": "2024-01-31"}, "late": "z"}
    content = f"{json.dumps(first)}\n{json.dumps(last | {'empty': {}})}\n"
    assert clean("in.jsonl", content, "out.parquet").status == 0
    assert pl.read_parquet("out.parquet").to_dict(as_series=False) == {
        "x": [1.0, 2.5],
        "id": [2**62 + 1, None],
        "huge": ["1", "10000000000000000000001"],
        "mixed": ["1", "[true]"],
        "n": [{"a": [1], "b": None}, {"a": None, "b": "2024-01-31"}],
        "day": ["2024-01-31", None],
        "late": [None, "z"],
        "empty": [None, "{}"],
    }


@pytest.mark.parametrize(
    "line", ['{"x": 2', '{"x": 2,}', "[2]", "null", '{"x":2} {"x":3}', '{"x":"a"}']
)
def test_invalid_line_error_names_line_number(clean, line):
    result = clean("in.jsonl", f'{{"x": 1}}\n\n{line}\n{{"x": 3}}\n')
    assert result.status == 2 and "line 3" in result.err


def test_infinity_is_written_as_string(clean):
    clean("in.csv", "x\n-inf\n1.5\n", "out.jsonl")
    assert read_records("out.jsonl") == [{"x": "-inf"}, {"x": 1.5}]


def test_array_error_suggests_json_format(clean):
    assert clean("in.jsonl", '[\n{"x": 1}\n]').err.endswith("input.format: json\n")


def test_objects_separated_by_lone_cr_are_rejected(clean):
    result = clean("in.jsonl", '{"x":1}\n{"x":2}\r{"x":3}\n{"x":4}\n')
    assert result.status == 2 and "line 2: this is not JSON" in result.err


@pytest.mark.parametrize("other", ["2", '"text"'])
def test_cr_within_object_is_whitespace(clean, tmp_path, other):
    kept = f'{{"x":1,\r"y":1}}\n{{"x":2,"y":{other}}}\n'
    assert clean("in.jsonl", kept + '{"x":900}\n', "out.jsonl").status == 0
    assert (tmp_path / "out.jsonl").read_bytes() == kept.encode()


@pytest.mark.parametrize(
    "line",
    [
        '{"x":1,"n":{},"x":999}',
        '{"x":null,"x":999}',
        '{"x":1,"n":{},"\\u0078":999}',
        '{"x":999,"n":{"x":1}}',
    ],
)
def test_duplicate_key_edit_changes_the_value_that_was_read(clean, line):
    assert clean("in.jsonl", line, "out.jsonl", [{"action": "cap"}]).status == 0
    assert Path("out.jsonl").read_text() == line.replace("999", "100")


@pytest.mark.parametrize(
    "literal",
    [
        "12345678901234567.89",
        "1234567890123456.7",
        "-0.12345678901234567891",
        "0.30000000000000004",
        "1." + "3" * 50,
        "[0.12345678901234567891]",
    ],
)
def test_long_number_keeps_its_digits_in_csv(clean, literal):
    assert clean("in.jsonl", f'{{"x":1}}\n{{"x":2,"y":{literal}}}\n').status == 0
    assert Path("out.csv").read_text() == f"x,y\n1,\n2,{literal}\n"


def test_long_number_column_is_numeric(clean):
    content = '{"x":1.5}\n{"x":12345678901234567.89}\n{"x":-7}\n'
    rule = {"columns": "numeric", "detector": "range", "min": 0, "action": "cap"}
    assert clean("in.jsonl", content, "out.parquet", [rule]).status == 0
    expected = [Decimal("1.5"), Decimal("12345678901234567.89"), Decimal(0)]
    assert pl.read_parquet("out.parquet")["x"].to_list() == expected
