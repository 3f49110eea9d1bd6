"""A mutated file is either read or rejected with an error message."""

import random

import pytest

SAMPLES = {
    "csv": 'Sales\n\nday;x;note\n31.01.2024;"1.234,5";é\n01.02.2024;(2,5 €);"a\nb"\n;900;5" pipe\n',
    "jsonl": '{"x":1.5,"a":{"b":[1,{}]},"s":"\\u00e9"}\n{"x":900,"a":null,"s":"b"}\n{"x":2}\n',
}
MUTATION_TOKENS = [
    *(bytes([byte]) for byte in b'",;\t\r\n\0\x1a\xff{}[]:\\ 09e-.'),
    *(
        b"\xef\xbb\xbf",
        b"null",
        b"NaN",
        b"1e999",
        b"9" * 25,
        b"\\ud800",
        b"true",
        b"sep=",
        b"Total",
    ),
]


def mutate_bytes(rng, content):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        content[start : start + rng.choice([0, 0, 1, 3, 20])] = rng.choice([b"", *MUTATION_TOKENS])
    return bytes(content)


@pytest.mark.parametrize("kind", SAMPLES)
def test_unmutated_sample_is_valid(clean, kind):
    assert clean(f"in.{kind}", SAMPLES[kind]).status == 0


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("kind", SAMPLES)
def test_mutated_file_causes_no_traceback(clean, kind, seed):
    rng = random.Random(seed)
    output = rng.choice([kind, kind, "tsv", "parquet", "xlsx"])
    rules = [rng.choice([{}, {"action": "cap", "flag_column": "odd"}, {"action": "set_null"}])]
    result = clean(f"in.{kind}", mutate_bytes(rng, SAMPLES[kind].encode()), f"out.{output}", rules)
    assert result.status == 0 or (result.status == 2 and result.err.startswith("error: "))
