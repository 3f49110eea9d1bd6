"""The Parquet footer and its schema elements. Field IDs are those of parquet.thrift."""

import os
from collections.abc import Iterator, Sequence
from io import BytesIO

import pyarrow as pa

from outlier_pipeline.io.formats.passthrough.thrift import (
    Struct,
    decode_struct,
    get_list,
    get_value,
)

MAGIC = b"PAR1"
ARROW_SCHEMA_KEY = b"ARROW:schema"
# FileMetaData
SCHEMA, ROW_COUNT, ROW_GROUPS, KEY_VALUES, COLUMN_ORDERS = 2, 3, 4, 5, 7
# SchemaElement
TYPE, TYPE_LENGTH, REPETITION, NAME, CHILD_COUNT, CONVERTED_TYPE, LOGICAL_TYPE = *range(1, 7), 10
# Type
INT32, INT64, INT96, BYTE_ARRAY, FIXED_LEN_BYTE_ARRAY = 1, 2, 3, 6, 7
# ConvertedType
DECIMAL, INTERVAL = 5, 21


def read_footer(file: pa.NativeFile, last_field: int | None = None) -> Struct:
    file.seek(-8, os.SEEK_END)
    size = int.from_bytes(file.read(4), "little")
    file.seek(-8 - size, os.SEEK_END)
    return decode_struct(BytesIO(file.read(size)), last_field)


def split_columns(footer: Struct) -> list[list[Struct]]:
    """Return the schema elements of each top-level column, in depth-first order."""
    columns: list[list[Struct]] = []
    pending_count = 0
    for element in get_list(footer, SCHEMA)[1:]:
        if not pending_count:
            columns.append([])
            pending_count = 1
        columns[-1].append(element)
        pending_count += get_value(element, CHILD_COUNT, 0) - 1
    return columns


def is_leaf(element: Struct) -> bool:
    return TYPE in element and not get_value(element, CHILD_COUNT)


def iter_leaves(elements: Sequence[Struct]) -> Iterator[tuple[list[bytes], Struct]]:
    """Return each leaf element of one column, with its path."""
    parent_paths: list[list[bytes]] = [[]]
    for element in elements:
        path = [*parent_paths.pop(), get_value(element, NAME)]
        parent_paths += [path] * get_value(element, CHILD_COUNT, 0)
        if is_leaf(element):
            yield path, element


def restore_annotations(written: Sequence[Struct], original: Sequence[Struct]) -> list[Struct]:
    """The `written` elements of a column, with the logical types, names and IDs of `original`.

    PyArrow reads INTERVAL, GEOMETRY, VARIANT, ENUM and BSON as their storage, and writes the same
    bytes back without the annotation. An element is restored wherever its storage is the same.
    """

    def get_shape(elements: Sequence[Struct]) -> list[tuple[object, object]]:
        # A column becomes optional when a rule empties one of its cells.
        return [
            (element.get(REPETITION), get_value(element, CHILD_COUNT, 0))
            for element in elements[1:]
        ]

    # PyArrow rewrites a legacy two-level list with three levels, so only the leaves correspond.
    same_shape = get_shape(written) == get_shape(original)
    counterparts = iter(original if same_shape else filter(is_leaf, original))
    restored = []
    for element in written:
        counterpart = next(counterparts, element) if same_shape or is_leaf(element) else element
        if _get_storage(counterpart) == _get_storage(element):
            retained = [REPETITION] if same_shape else [REPETITION, NAME]
            element = counterpart | {field_id: element[field_id] for field_id in retained}
        restored.append(element)
    return restored


def _get_storage(element: Struct) -> tuple[int | None, int | None]:
    physical_type = get_value(element, TYPE) if is_leaf(element) else None
    is_fixed = physical_type == FIXED_LEN_BYTE_ARRAY
    return physical_type, get_value(element, TYPE_LENGTH) if is_fixed else None
