"""The fast path for plain numbers: a sign, digits and at most one decimal separator."""

import numpy as np

from outlier_pipeline.core import bitmask
from outlier_pipeline.core.column import Floats
from outlier_pipeline.core.jit import compile_kernel
from outlier_pipeline.io.parsing.patterns import ASCII_ZERO, CELL_TERMINATOR, ByteArray
from outlier_pipeline.io.parsing.results import CellExample, ParseResult

MAX_DECIMALS = 324
"""The maximum number of decimals in the shortest representation of a 64-bit float."""
_MINUS = ord("-")
# 15-digit integers and these powers are exact floats, so one division is correctly rounded.
FLOAT_DIGITS = 15
_POWERS = 10.0 ** np.arange(FLOAT_DIGITS + 1)


def parse_packed_numbers(data: ByteArray, decimal: str, *, is_inferred: bool) -> ParseResult | None:
    """Parse `data`, or return None unless every cell is empty or a short plain number."""
    values = np.empty(np.count_nonzero(data == CELL_TERMINATOR))
    nonmissing_count = compile_kernel(_parse_kernel)(data, ord(decimal), values)
    if nonmissing_count < 0:
        return None
    result = profile_plain_numbers(
        data, decimal, len(values), nonmissing_count, is_inferred=is_inferred
    )
    result.value_chunks.append(values)
    return result


def _parse_kernel(data: ByteArray, separator: int, values: Floats) -> int:
    """Fill `values` and return the number of non-empty cells, or -1 if a cell is not plain.

    Offsets are unsigned, so that Numba omits its negative-index check.
    """
    one, offset, nonmissing_count = np.uint64(1), np.uint64(0), 0
    for row in range(len(values)):
        if data[offset] == CELL_TERMINATOR:
            values[row] = np.nan
            offset += one
            continue
        is_negative = data[offset] == _MINUS
        if is_negative:
            offset += one
        mantissa, digit_count, integer_digits = np.intp(0), 0, -1
        while data[offset] != CELL_TERMINATOR:
            digit = np.intp(data[offset]) - ASCII_ZERO
            if 0 <= digit <= 9:
                mantissa, digit_count = 10 * mantissa + digit, digit_count + 1
            elif data[offset] == separator and integer_digits < 0:
                integer_digits = digit_count
            else:
                return -1
            offset += one
        if not 0 < digit_count <= FLOAT_DIGITS:
            return -1
        value = mantissa / _POWERS[0 if integer_digits < 0 else digit_count - integer_digits]
        values[row] = -value if is_negative else value
        offset += one
        nonmissing_count += 1
    return nonmissing_count


def profile_plain_numbers(
    data: ByteArray, decimal: str, row_count: int, nonmissing_count: int, *, is_inferred: bool
) -> ParseResult:
    """Return the format evidence of packed cells that are all plain numbers or empty."""
    result = ParseResult(row_count, nonmissing_count=nonmissing_count)
    separators, digits, zeros = bitmask.build_bitmasks(
        data, lambda b: b == ord(decimal), lambda b: b >= ASCII_ZERO, lambda b: b == ASCII_ZERO
    )
    first_digits = digits & ~bitmask.shift_forward(digits | separators)
    digit_lookahead = bitmask.shift_backward(digits)
    result.kind_counts["number"] = nonmissing_count
    if is_inferred:
        result.kind_counts["number"] -= bitmask.count_set_bits(
            first_digits & zeros & digit_lookahead
        )
    if not separators.any():
        return result
    # Entry n marks the separators that are followed by at least n digits.
    by_decimals = [separators]
    while len(by_decimals) <= MAX_DECIMALS and (longer := by_decimals[-1] & digit_lookahead).any():
        by_decimals.append(longer)
        digit_lookahead = bitmask.shift_backward(digit_lookahead)
    result.decimals = len(by_decimals) - 1
    result.convention_counts[decimal] = bitmask.count_set_bits(separators)
    if result.decimals < 3:
        return result
    # A separator between one to three digits and exactly three may be a thousands separator.
    after_first_group = shifted = bitmask.shift_forward(first_digits & ~zeros)
    for _ in range(2):
        shifted = bitmask.shift_forward(shifted & digits)
        after_first_group = after_first_group | shifted
    ambiguous_bits = after_first_group & (
        by_decimals[3] & ~by_decimals[4] if result.decimals > 3 else by_decimals[3]
    )
    if count := bitmask.count_set_bits(ambiguous_bits):
        result.convention_counts[decimal] -= count
        prefix = data[: bitmask.find_first_set_bit(ambiguous_bits) + len(".000")].tobytes()
        example = CellExample(prefix.count(CELL_TERMINATOR), prefix.rpartition(b"\0")[2].decode())
        result.record_ambiguous_separator(decimal, example, count)
    return result
