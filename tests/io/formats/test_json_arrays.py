import gzip
import json
import random
from pathlib import Path

import pytest

from outlier_pipeline.io.formats.jsonl import arrays, reader


@pytest.fixture(autouse=True, params=[7, 1 << 20])
def block_size(request, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_BYTES", request.param)
    monkeypatch.setattr(arrays, "BLOCK_BYTES", request.param)


@pytest.mark.parametrize("seed", range(4))
def test_json_array_matches_the_standard_parser(clean, seed):
    generator = random.Random(seed)
    records = [
        {
            "note": "".join(generator.choices('\\\\"",[]{}\né', k=6)),
            "x": generator.choice([1, 70, 900]),
            "items": [{"x": 900}, {"x": index}],
        }
        for index in range(12)
    ]
    content = json.dumps(records, indent=[None, 2][seed % 2], ensure_ascii=seed < 2)
    assert clean("in.json", content, "out.json", [{}, {"max": 50, "action": "cap"}]).status == 0
    expected = [record | {"x": min(record["x"], 50)} for record in records if record["x"] < 900]
    assert json.loads(Path("out.json").read_bytes()) == expected
    dropped = json.loads(Path("out.dropped.json").read_bytes())
    assert dropped == [record for record in records if record["x"] == 900]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_array_keeps_unedited_bytes(clean, line_end, encoding):
    content = ' [\n  {\n    "x": 1.50,\n    "é": 1e0\n  },\n\n  {"x": 900}\n]\n'.replace(
        "\n", line_end
    )
    assert clean("in.json", content.encode(encoding), "out.json", [{"action": "cap"}]).status == 0
    assert Path("out.json").read_bytes() == content.replace("900", "100").encode(encoding)
    assert json.loads(Path("out.dropped.json").read_bytes()) == []


def test_json_array_gets_a_flag_column(clean):
    rules = [{"action": "keep", "flag_column": "f"}]
    clean("in.json", '[\n {\n  "x": 1\n },\n {"x": 900}\n]', "out.json", rules)
    assert json.loads(Path("out.json").read_text()) == [{"x": 1, "f": False}, {"x": 900, "f": True}]


def test_json_array_is_converted_to_and_from_csv(clean):
    clean("in.csv", 'x,note\n1,"a\nb"\n900,c\n2,d\n', "mid.json.gz")
    expected = [{"x": 1, "note": "a\nb"}, {"x": 2, "note": "d"}]
    assert json.loads(gzip.decompress(Path("mid.json.gz").read_bytes())) == expected
    assert clean("mid.json.gz").status == 0
    assert Path("out.csv").read_text() == 'x,note\n1,"a\nb"\n2,d\n'


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('[\n{"x": 1},\n\n2\n]', "line 4: this is not one whole object"),
        ('[\n{"x": 1},\n{"x": "a"}]', "line 3"),
        ('[\n{"x": 1}\n{"x": 2}]', "line 2: this is not JSON"),
        ('[{"x": 1},\n{"x": 2}', "line 2: the file ends before"),
        ('[{"x": 1}]\n[{"x": 2}]', "line 2: unexpected content"),
        ('[{"x": 1}}', "unmatched }"),
        ('[{"x": 1},]', "a comma without an element"),
        ('{"x": 1}\n{"x": 2}\n', "input.format: jsonl"),
        ("[ ]", "is empty"),
        ("\n", "is empty"),
    ],
)
def test_json_array_error_names_the_cause(clean, content, expected):
    result = clean("in.json", content)
    assert result.status == 2 and expected in result.err


def test_json_lines_in_a_json_file_stay_lines(clean):
    clean("in.json", '{"x": 1}\n{"x": 900}\n', "out.json", format="jsonl")
    assert Path("out.json").read_text() == '{"x": 1}\n'
