import struct
from compression import zstd
from pathlib import Path

import pytest

CONTENT = b"x\n1\n900\n"


@pytest.mark.parametrize("magic", [0x184D2A50, 0x184D2A5F])
def test_zstd_skippable_first_frame_is_ignored(clean, magic):
    skippable_frame = struct.pack("<II", magic, 4) + b"meta"
    assert clean("in.csv.zst", skippable_frame + zstd.compress(CONTENT)).status == 0
    assert Path("out.csv").read_text() == "x\n1\n"


def test_zstd_window_of_256_mb_is_read(clean):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    frame = compressor.compress(CONTENT) + compressor.flush()
    with pytest.raises(zstd.ZstdError, match="memory"):
        zstd.decompress(frame)
    assert clean("in.csv.zst", frame).status == 0
    assert Path("out.csv").read_text() == "x\n1\n"
