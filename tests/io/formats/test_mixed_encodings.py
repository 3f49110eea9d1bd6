from pathlib import Path

import polars as pl
import pytest

from outlier_pipeline.io.formats.delimited import text

UTF8_LINE, CP1252_LINE = "café,1\n".encode(), "5°,2\n".encode("cp1252")


@pytest.mark.parametrize("gap_lines", [0, 20_000])
@pytest.mark.parametrize("utf8_line", [UTF8_LINE, "Łódź,1\n".encode()])
@pytest.mark.parametrize("is_utf8_first", [True, False])
def test_mixed_encodings_are_rejected_with_the_line(clean, is_utf8_first, utf8_line, gap_lines):
    first, last = (utf8_line, CP1252_LINE) if is_utf8_first else (CP1252_LINE, utf8_line)
    content = b"name,x\n" + first + b"plain,5\n" * gap_lines + last
    result = clean("in.csv", content, output="out.parquet")
    assert result.status == 2 and "input.encoding" in result.err
    assert f"line {3 + gap_lines if is_utf8_first else 2}: invalid UTF-8" in result.err
    assert not Path("out.parquet").exists()


@pytest.mark.parametrize("block_bytes", range(8, 13))
def test_utf8_character_is_found_across_blocks(clean, monkeypatch, block_bytes):
    monkeypatch.setattr(text, "_BLOCK_BYTES", block_bytes)
    result = clean("in.csv", b"name,x\n" + CP1252_LINE + b"caf" + "€,1\n".encode())
    assert "line 2: invalid UTF-8, although line 3 has UTF-8 text" in result.err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.csv", b"\xef\xbb\xbfname,x\n" + CP1252_LINE),
        ("in.csv", b"name,x\n" + "Łódź".encode() + b"\x81,1\n"),
        ("in.jsonl", b'{"x":1}\n{"x":1,"name":"caf\xc3\xa9 \x96"}\n'),
        ("in.json", b'[{"x":1,"name":"caf\xc3\xa9"},\n{"x":1,"name":"\x96"}]'),
    ],
)
def test_mixed_encodings_are_rejected_in_every_text_format(clean, name, content):
    result = clean(name, content)
    assert result.status == 2 and "line 2: invalid UTF-8" in result.err


def test_declared_encoding_reads_bytes_that_are_also_utf8(clean):
    content = "name,x\n„Fuß“,1\n".encode("cp1252")
    assert clean("in.csv", content, output="out.parquet", encoding="cp1252").status == 0
    assert pl.read_parquet("out.parquet")["name"].to_list() == ["„Fuß“"]


def test_spec_of_mixed_encodings_is_rejected(command):
    Path("spec.yaml").write_bytes(b"# \x96\ninput: " + "café.csv\n".encode())
    result = command("spec.yaml")
    assert result.status == 2 and "line 2 has UTF-8 text" in result.err
