"""Finds the decimal literals whose digits a 64-bit float does not preserve."""

from decimal import Decimal, InvalidOperation

import polars as pl

MAX_SAFE_DIGITS = 15
_MAX_FLOAT_DIGITS = 17


def is_float_exact(literal: str) -> bool:
    """Whether the nearest float prints as `literal`, in shortest form or at the same precision."""
    try:
        value, exact = float(literal), Decimal(literal)
    except InvalidOperation:  # The exponent is out of range.
        return False
    if Decimal(repr(value)) == exact:
        return True
    digit_count = len("".join(map(str, exact.as_tuple().digits)).rstrip("0"))
    return digit_count <= _MAX_FLOAT_DIGITS and Decimal(f"{value:.{digit_count - 1}e}") == exact


def has_inexact_literal(literals: pl.Series) -> bool:
    """Whether any of `literals` fails `is_float_exact`. Text that is no number is ignored."""
    shortest = literals.cast(pl.Float64, strict=False).cast(pl.String)
    return not all(map(is_float_exact, literals.filter(literals != shortest)))
