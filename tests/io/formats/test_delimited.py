import gzip
import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from outlier_pipeline.io.formats.delimited import blocks
from outlier_pipeline.io.formats.registry import get_extension, open_file_reader
from outlier_pipeline.spec.read_options import ReadOptions

TEXT = b"id,x\n1,5\n2,900\n"
CODECS = {"gz": "gzip", "zst": "zstd"}


@pytest.mark.parametrize("suffix", CODECS)
def test_compression_round_trips(clean, suffix):
    compressed = pa.compress(TEXT, CODECS[suffix], asbytes=True)
    assert clean(f"in.csv.{suffix}", compressed, f"a.csv.{suffix}").status == 0
    assert pa.input_stream(f"a.csv.{suffix}").read() == b"id,x\n1,5\n"
    assert pa.input_stream(f"a.dropped.csv.{suffix}").read() == b"id,x\n2,900\n"
    assert clean("wrong-extension.csv", compressed, f"b.csv.{suffix}").status == 0
    assert Path(f"a.csv.{suffix}").read_bytes() == Path(f"b.csv.{suffix}").read_bytes()
    assert clean("in.csv", TEXT, f"c.jsonl.{suffix}").status == 0
    assert pa.input_stream(f"c.jsonl.{suffix}").read() == b'{"id":1,"x":5}\n'


@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize("truncated_bytes", [1, 5, 400])
def test_truncated_stream_is_rejected(clean, suffix, truncated_bytes):
    text = "id,x\n" + "".join(f"{row},5\n" for row in range(5000))
    compressed = pa.compress(text.encode(), CODECS[suffix], asbytes=True)
    result = clean(f"in.csv.{suffix}", compressed[:-truncated_bytes])
    assert result.status == 2 and "truncated" in result.err


@pytest.mark.parametrize("suffix", CODECS)
def test_multi_member_stream_is_read_completely(clean, suffix):
    members = (pa.compress(member, CODECS[suffix], asbytes=True) for member in (TEXT, b"3,7\n"))
    clean(f"in.csv.{suffix}", b"".join(members))
    assert Path("out.csv").read_text() == "id,x\n1,5\n3,7\n"


def test_get_extension_includes_compression_suffix():
    assert [*map(get_extension, ["a.b.csv.GZ", "a.b.csv", "a"])] == [".csv.GZ", ".csv", ""]


@pytest.mark.parametrize("footer", ["", "Größe\n"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_encoding_is_detected_from_last_row(clean, monkeypatch, encoding, footer):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 50_000)
    kept = "name,x\n" + "plain,5\n" * 30_000 + "Zoë,6\n"
    content = (kept + "é,900\n" + footer).encode(encoding)
    assert clean("in.csv", content, footer_rows=len(footer.splitlines())).status == 0
    assert Path("out.csv").read_bytes() == (kept + footer).encode(encoding)
    clean("in.csv", output="tabs.tsv", footer_rows=len(footer.splitlines()))
    assert Path("tabs.tsv").read_bytes().endswith("Zoë\t6\n".encode())


def test_transcoded_copy_is_an_anonymous_file(tmp_path, monkeypatch):
    (temporary_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary_directory))
    path = tmp_path / "in.csv.gz"
    path.write_bytes(gzip.compress(("name,x\n" + "é,1\n" * 400_000).encode("utf-16")))
    reader = open_file_reader(path, ReadOptions(), ["x"])
    assert reader.read_head().row(0) == ("é", "1")
    assert not list(temporary_directory.iterdir())


def test_regular_csv_imports_no_optional_library(clean):
    clean("in.csv", "name,x\nZoë,5\nb,900\n")
    script = (
        "import sys; from outlier_pipeline.cli.main import main; main(['spec.yaml', '--quiet']);"
        "print(*{'charset_normalizer', 'pyarrow', 'python_calamine'} & {*sys.modules})"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert not result.stdout.strip()


@pytest.mark.parametrize(
    ("last", "is_rejected"),
    [("Total,,{}", True), (",,{}", True), ("a,7,{}", False), (",,77777", False)],
)
def test_totals_row_is_detected_across_blocks(clean, monkeypatch, last, is_rejected):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4096)
    text = "name,y,x\n" + "".join(f"a,1,{row}\n" for row in range(1, 2001))
    result = clean("in.csv", text + last.format(2000 * 2001 // 2) + "\n")
    assert result.status == 2 * is_rejected
    assert ("line 2002" in result.err and "footer_rows" in result.err) == is_rejected


def build_wide_csv(columns):
    return (
        ",".join(["x", *(f"c{i}" for i in range(columns - 1))])
        + "\n"
        + "1," * (columns - 1)
        + "1\n"
    )


@pytest.mark.parametrize(
    ("name", "content", "limit"),
    [
        ("in.csv", lambda: build_wide_csv(20_001), "20,000"),
        ("in.csv", lambda: "title\n" + build_wide_csv(500_000), "20,000"),
        (
            "in.csv",
            lambda: "id,x\n1,2\n" + "a" * 16_000_001 + ",3\n",
            "line 3: this record is over",
        ),
        ("in.csv", lambda: 'id,x\n1,2\n"' + "a,3\n" * 9_000_000, "line 3: this record is over"),
        (
            "in.jsonl",
            lambda: '{"x":1}\n{"a":"' + "a" * 16_000_001 + '"}\n',
            "line 2: this record is over",
        ),
        ("in.jsonl", lambda: "".join(f'{{"k{i}":1}}\n' for i in range(100_000)), "20,000"),
        ("in.jsonl", lambda: '{"x":' + "[" * 100_000 + "]" * 100_000 + "}\n", "line 1"),
    ],
)
def test_input_over_size_limit_is_rejected(clean, name, content, limit):
    result = clean(name, content())
    assert result.status == 2 and limit in result.err
    assert not os.path.lexists("out.csv")
