"""Thrift's compact protocol, for the parts of a Parquet footer that PyArrow does not expose.

No schema is needed: each value is stored with its wire type, so unknown fields are preserved.
"""

from io import BytesIO
from typing import Any

type Struct = dict[int, tuple[int, Any]]
"""Wire type and value by field ID. The value of a list is its element type and its elements."""

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
_FIXED_SIZES = {TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}
_LONG_LIST = 15


def decode_struct(stream: BytesIO, last_field: int | None = None) -> Struct:
    """Stops after the field with ID `last_field`, if one is given."""
    fields: Struct = {}
    field_id = 0
    while last_field not in fields and (header := stream.read(1)[0]):
        delta, wire_type = divmod(header, 16)
        field_id = field_id + delta if delta else _decode_value(stream, I16)
        # The value of a boolean field is its wire type.
        value = None if wire_type <= FALSE else _decode_value(stream, wire_type)
        fields[field_id] = wire_type, value
    return fields


def _decode_value(stream: BytesIO, wire_type: int) -> Any:
    if I16 <= wire_type <= I64:
        zigzag = _decode_varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if wire_type == STRUCT:
        return decode_struct(stream)
    if wire_type == BINARY:
        return stream.read(_decode_varint(stream))
    if wire_type == LIST:
        count, element_type = divmod(stream.read(1)[0], 16)
        count = _decode_varint(stream) if count == _LONG_LIST else count
        return element_type, [_decode_value(stream, element_type) for _ in range(count)]
    return stream.read(_FIXED_SIZES[wire_type])


def _decode_varint(stream: BytesIO) -> int:
    value = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
    return value | byte << shift


def encode_struct(fields: Struct) -> bytes:
    output = bytearray()
    _encode_value(output, STRUCT, fields)
    return bytes(output)


def _encode_value(output: bytearray, wire_type: int, value: Any) -> None:
    if I16 <= wire_type <= I64:
        _encode_varint(output, (value << 1) ^ (value >> 63))
    elif wire_type == STRUCT and isinstance(value, dict):
        previous_id = 0
        for field_id, (field_type, field_value) in sorted(value.items()):
            if 0 < field_id - previous_id < 16:
                output.append((field_id - previous_id) << 4 | field_type)
            else:
                output.append(field_type)
                _encode_value(output, I16, field_id)
            if field_type > FALSE:
                _encode_value(output, field_type, field_value)
            previous_id = field_id
        output.append(0)
    elif wire_type == LIST:
        element_type, elements = value
        output.append(min(len(elements), _LONG_LIST) << 4 | element_type)
        if len(elements) >= _LONG_LIST:
            _encode_varint(output, len(elements))
        for element in elements:
            _encode_value(output, element_type, element)
    else:
        # A fixed-size value, a binary value or an already encoded struct.
        if wire_type == BINARY:
            _encode_varint(output, len(value))
        output += value


def _encode_varint(output: bytearray, value: int) -> None:
    while value > 0x7F:
        output.append(value & 0x7F | 0x80)
        value >>= 7
    output.append(value)


def get_value(fields: Struct, field_id: int, default: Any = None) -> Any:
    return fields[field_id][1] if field_id in fields else default


def get_list(fields: Struct, field_id: int) -> list[Any]:
    return fields[field_id][1][1] if field_id in fields else []


def make_list(elements: list[Any], element_type: int = STRUCT) -> tuple[int, Any]:
    return LIST, (element_type, elements)
