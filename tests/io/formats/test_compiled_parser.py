"""The compiled parser for large files must produce the same outputs as Polars' parser."""

import random

import pytest

from outlier_pipeline import Pipeline
from outlier_pipeline.io.formats.delimited import blocks, column_extraction, reader

RULES = [
    {"column": "price", "detector": "not_numeric", "action": "set_null"},
    {"column": "price", "detector": "mad", "group_by": "shop", "action": "cap"},
    {"column": "count", "detector": "iqr", "where": "shop <> 'Köln'", "action": "drop"},
    {"column": "day", "detector": "range", "max": "2024-01-27", "action": "keep"},
    {"column": "count", "detector": "missing", "group_by": "kind", "action": "impute"},
]
SHOPS = ["Bonn", " Bonn", "Köln", '"a ""long"" name; with more"', "", '""', "unknown"]


def generate_lines(rng, separator, decimal):
    yield separator.join(["id", "shop", "price", "day", "kind", "count"])
    for row in range(3000):
        price = f"{rng.gauss(-20, 3) * rng.choice([1] * 99 + [50]):.2f}".replace(".", decimal)
        price = rng.choice([price] * 1500 + [f'"{price}"'] * 50 + ["", "NA", "ask", f" {price}"])
        count = rng.choice([str(rng.randint(0, 9))] * 50 + ["", "400"])
        day, kind = f"2024-01-{rng.randint(1, 28):02}", f"k{rng.randrange(60)}"
        yield separator.join([f"{row:05}", rng.choice(SHOPS), price, day, kind, count])


@pytest.mark.parametrize("locked", [False, True])
@pytest.mark.parametrize(("separator", "decimal", "end"), [(",", ".", "\n"), (";", ",", "\r\n")])
def test_compiled_parser_matches_default_parser(
    tmp_path, monkeypatch, separator, decimal, end, locked
):
    lines = generate_lines(random.Random(0), separator, decimal)
    (path := tmp_path / "in.csv").write_bytes(end.join(lines).encode())
    rules = [rule | {"reason": "Test."} for rule in RULES]
    pipeline = Pipeline.from_dict({"input": {"missing": "unknown"}, "key": "id", "rules": rules})
    pipeline = pipeline.fit(path) if locked else pipeline
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4096)
    packed_blocks, pack = [], column_extraction.pack_columns
    monkeypatch.setattr(
        column_extraction, "pack_columns", lambda *a: packed_blocks.append(a) or pack(*a)
    )

    def read_outputs():
        summary = pipeline.run(path, output=tmp_path / "out.csv").summary
        assert all(rule["flagged"] for rule in summary["rules"])
        return {file.name: file.read_bytes() for file in tmp_path.glob("out.*")}

    expected = read_outputs()
    assert not packed_blocks
    monkeypatch.setattr(reader, "MIN_CELLS_TO_COMPILE", 1)
    assert read_outputs() == expected
    assert len(packed_blocks) > 20
