import pytest

from outlier_pipeline.core.text_encoding import detect_encoding


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text", ["12.5,a;b;°", "id,x\n1,2\nrules:\n  - a: b\n€\n", "id,x\n1,café\n"]
)
def test_detect_encoding_round_trips(text, encoding):
    data = text.encode(encoding)
    assert data.decode(detect_encoding(data)) == text
