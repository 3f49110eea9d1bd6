"""Conversion between nested dataclasses of numbers and the one flat array that a lock stores."""

import math
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from outlier_pipeline.core.column import Floats, Indices

_get_field_types = cache(get_type_hints)


def flatten_parameters(parameters: object) -> Floats:
    """Return every number in `parameters`, with each tuple and array preceded by its shape."""
    return np.hstack(list(_iter_parts(parameters)), dtype=np.float64)


def _iter_parts(value: Any) -> Iterator[Any]:
    if is_dataclass(value):
        for field in fields(value):
            yield from _iter_parts(getattr(value, field.name))
    elif isinstance(value, tuple):
        yield len(value)
        for item in value:
            yield from _iter_parts(item)
    elif isinstance(value, np.ndarray):
        yield from (value.ndim, value.shape, value.ravel())
    else:
        yield value


def restore_parameters[Parameters](parameter_type: type[Parameters], array: Floats) -> Parameters:
    """Invert `flatten_parameters`. Raise ValueError if `array` does not hold a `parameter_type`."""
    offset = 0

    def read_numbers(count: float) -> Floats:
        nonlocal offset
        if not 0 <= count <= len(array) - offset:
            raise ValueError(f"{count} numbers at offset {offset} exceed the length {len(array)}")
        offset += int(count)
        return array[offset - int(count) : offset]

    def read_value(value_type: Any) -> Any:
        if is_dataclass(value_type) and isinstance(value_type, type):
            return value_type(*map(read_value, _get_field_types(value_type).values()))
        (number,) = read_numbers(1)
        if get_origin(value_type) is tuple:
            return tuple(read_value(get_args(value_type)[0]) for _ in range(int(number)))
        if value_type in (Floats, Indices):
            shape = [int(length) for length in read_numbers(number)]
            values = read_numbers(math.prod(shape)).reshape(shape)
            return values.astype(np.intp) if value_type is Indices else values
        return value_type(number)

    parameters: Parameters = read_value(parameter_type)
    if offset != len(array):
        raise ValueError(f"{len(array) - offset} numbers remain after the parameters")
    return parameters
