"""Generated Arrow schemas: the output differs from the input only where the audit says."""

import csv
import random
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outlier_pipeline.io.formats import polars_reader

STRINGS = ["", "a", "é€", "a string of more than twelve bytes"]
FLAT_TYPES = [
    (pa.bool_(), [True, False]),
    (pa.int8(), [-128, 127]),
    (pa.uint64(), [0, 2**64 - 1]),
    (pa.float16(), [0.5, 65504.0]),
    (pa.float32(), [0.1, float("inf")]),
    (pa.string(), STRINGS),
    (pa.large_string(), STRINGS),
    (pa.binary(), [b"", b"\xff\0"]),
    (pa.binary(3), [b"abc", b"\0\0\0"]),
    (pa.date32(), [-719_162, 2_932_896]),
    (pa.date64(), [0, 86_400_000]),
    (pa.time32("s"), [0, 86_399]),
    (pa.time64("ns"), [1, 86_399_999_999_999]),
    (pa.timestamp("s"), [0, 253_402_214_400]),
    (pa.timestamp("ns", "+05:30"), [-1, 1_700_000_000_123_456_789]),
    (pa.timestamp("us", "Europe/Paris"), [0, 1_700_000_000_123_456]),
    (pa.duration("s"), [-5, 7]),
    (pa.decimal32(5, 2), [Decimal("-1.50"), Decimal("999.99")]),
    (pa.decimal128(38, 0), [Decimal("9" * 38), Decimal(0)]),
    (pa.decimal256(76, 38), [Decimal("9" * 38 + "." + "1" * 38), Decimal(0)]),
]
TOP_LEVEL_TYPES = [
    (pa.null(), [None]),
    (pa.string_view(), STRINGS),
    (pa.uuid(), [uuid.UUID(int=1).bytes, uuid.UUID(int=2**127).bytes]),
    (pa.json_(), ['{"a": 1}', "[]"]),
    (pa.dictionary(pa.int8(), pa.string(), ordered=True), STRINGS),
    (pa.dictionary(pa.int32(), pa.int64()), [5, 6]),
]
IPC_ONLY_TYPES = [
    (pa.month_day_nano_interval(), [(1, 2, 3), (0, 0, -1)]),
    (pa.list_view(pa.int8()), [[], [1, 2]]),
    (pa.run_end_encoded(pa.int32(), pa.string()), STRINGS),
]


def generate_type(rng, depth):
    """A type, with values of it."""
    if not depth or rng.random() < 0.5:
        return rng.choice(FLAT_TYPES)
    child, values = generate_type(rng, depth - 1)
    field = pa.field("element", child)
    return rng.choice(
        [
            (pa.list_(field), [[], [*values, None]]),
            (pa.large_list(field), [values, values[:1]]),
            (pa.struct([field, ("a.b", pa.int8())]), [(value, 1) for value in [*values, None]]),
            (pa.map_(pa.string(), child), [[], [("k", values[0]), ("l", None)]]),
        ]
    )


def generate_table(rng, suffix, *, has_outliers):
    row_count = rng.choice([0, 1, 9, 30, 30])
    extra_types = TOP_LEVEL_TYPES + (IPC_ONLY_TYPES if suffix == "arrow" else [])
    x_type = rng.choice([pa.int16(), pa.float32(), pa.decimal128(9, 2), pa.decimal256(76, 38)])
    choices = [1, 2, 3, *([60, -7, 900] if has_outliers else [])]
    fields = [pa.field("x", x_type, nullable=rng.random() < 0.5, metadata={"unit": "kg"})]
    arrays = [pa.array([rng.choice(choices) for _ in range(row_count)], x_type)]
    for index in range(8):
        dtype, values = rng.choice(extra_types) if index < 2 else generate_type(rng, 2)
        nullable = rng.random() < 0.7 or dtype == pa.null()
        cells = [rng.choice(values + [None] * nullable) for _ in range(row_count)]
        metadata = {"PARQUET:field_id": str(index + 10), "comment": f"é{index}"}
        name = rng.choice(["c{}", "^c{}$", "x.{}", "é {}"]).format(index)
        fields.append(pa.field(name, dtype, nullable, rng.choice([metadata, None])))
        arrays.append(pa.array(cells, dtype))
    return pa.table(arrays, schema=pa.schema(fields, rng.choice([{"owner": "é"}, None])))


def write_table(rng, table, path):
    batch_rows = rng.choice([2, 7, 100])
    if path.endswith("parquet"):
        codec = rng.choice(["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
        options = {
            "use_dictionary": rng.random() < 0.7,
            "store_decimal_as_integer": rng.random() < 0.5,
        }
        pq.write_table(table, path, batch_rows, compression=codec, **options)
        return
    options = pa.ipc.IpcWriteOptions(compression=rng.choice([None, "lz4", "zstd"]))
    with pa.ipc.new_file(path, table.schema, options=options) as writer:
        writer.write_table(table, batch_rows)


def read_table(path):
    if path.endswith("parquet"):
        return pq.ParquetFile(path).read()
    with pa.ipc.open_file(path) as reader:
        return reader.read_all()


def get_cells(column):
    """Scalars compare exactly, also where Python has no type for the value."""
    is_encoded = pa.types.is_dictionary(column.type) or pa.types.is_run_end_encoded(column.type)
    return column.to_pylist() if is_encoded else list(column)


def get_codecs(path):
    metadata = pq.read_metadata(path).to_dict()
    return {chunk["compression"] for group in metadata["row_groups"] for chunk in group["columns"]}


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("has_outliers", [False, True])
@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_passthrough_changes_only_audited_cells(clean, monkeypatch, suffix, has_outliers, seed):
    rng = random.Random(f"{suffix}{has_outliers}{seed}")
    monkeypatch.setattr(polars_reader, "BATCH_ROWS", rng.choice([5, 1000]))
    write_table(rng, generate_table(rng, suffix, has_outliers=has_outliers), f"in.{suffix}")
    rules = [{}, {"max": 50, "action": "cap"}, {"min": 0, "action": "set_null"}]
    result = clean(f"in.{suffix}", output=f"out.{suffix}", rules=rules)
    assert result.status == 0, result.err

    original, cleaned, dropped = (
        read_table(f"{name}.{suffix}") for name in ("in", "out", "out.dropped")
    )
    with Path("out.audit.csv").open(encoding="utf-8") as file:
        actions = {int(entry["row"]) - 1: entry["action"] for entry in csv.DictReader(file)}
    expected_actions = {60: "cap", -7: "set_null", 900: "drop"}
    x = original["x"].to_pylist()
    assert actions == {i: expected_actions[v] for i, v in enumerate(x) if v in expected_actions}

    schema = original.schema
    assert dropped.schema.equals(schema, check_metadata=True)
    if "set_null" in actions.values():
        schema = schema.set(0, schema.field(0).with_nullable(True))
    assert cleaned.schema.equals(schema, check_metadata=True)
    dropped_rows = [row for row, action in sorted(actions.items()) if action == "drop"]
    kept_rows = [row for row in range(len(original)) if row not in dropped_rows]
    new_values = {"cap": 50, "set_null": None}
    assert cleaned["x"].to_pylist() == [new_values.get(actions.get(i), x[i]) for i in kept_rows]
    for name in original.column_names[1:]:
        cells = get_cells(original[name])
        assert get_cells(cleaned[name]) == [cells[row] for row in kept_rows], name
        assert get_cells(dropped[name]) == [cells[row] for row in dropped_rows], name
    if suffix == "parquet" and kept_rows:
        assert get_codecs("out.parquet") == get_codecs("in.parquet")
    if suffix == "parquet" and not actions:
        before, after = pq.read_metadata("in.parquet"), pq.read_metadata("out.parquet")
        assert after.schema.equals(before.schema)
        assert after.metadata == before.metadata
