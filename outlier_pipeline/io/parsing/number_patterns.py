"""The number grammar: interprets a pattern such as `($9,999.99)`."""

import re
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from typing import NamedTuple

_CURRENCY_CODES = (
    "AED ARS AUD BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY KRW "
    "MXN MYR NGN NOK NZD PHP PKR PLN RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR"
)
_UNIT_ALIASES = {"€": "EUR", "£": "GBP", "$": "USD", "US$": "USD", "¥": "JPY", "₹": "INR"}
_UNIT_REGEX = r"(?:US|AU|CA|NZ|HK|MX|[ACRS])?\$|[€£¥₹₩₽₺₪₫₴₦₱฿]|zł|Kč|kr\.?|Fr\.|" + "|".join(
    _CURRENCY_CODES.split()
)
_SPACE = " \u00a0\u202f\u2009"
_MINUS = "−–"
_GROUPING = f"'’{_SPACE}"

_DASH_REGEX = f"[-—{_MINUS}]"

# These expressions must be valid in both Python and Polars.
ACCOUNTING_ZERO_REGEX = (
    rf"^(?:(?P<zero_prefix>(?:{_UNIT_REGEX})[{_SPACE}]*){_DASH_REGEX}"
    rf"|{_DASH_REGEX}(?P<zero_suffix>[{_SPACE}]*(?:{_UNIT_REGEX})))$"
)
"""A currency with a dash, such as `$ -`, which is zero in a spreadsheet's accounting format."""
NUMBER_REGEX = (
    rf"^(?P<leading>(?:(?:[-+({_MINUS}]|{_UNIT_REGEX})[{_SPACE}]*){{0,3}})"
    rf"(?:(?P<digits>[.,]?[0-9](?:[0-9.,{_GROUPING}]*[0-9])?[.,]?)(?P<exponent>[eE][-+]?[0-9]+)?"
    r"|(?P<infinity>[iI][nN][fF](?:[iI][nN][iI][tT][yY])?))"
    rf"(?P<trailing>(?:[{_SPACE}]*(?:[-)%{_MINUS}]|{_UNIT_REGEX})){{0,3}})$"
    rf"|{ACCOUNTING_ZERO_REGEX}"
)
_SIGNS = {
    ("", ""): "",
    ("+", ""): "",
    ("-", ""): "minus",
    ("(", ")"): "parentheses",
    **{(minus, ""): "unicode" for minus in _MINUS},
    **{("", minus): "trailing" for minus in f"-{_MINUS}"},
}
_SIGN_REGEX = rf"[-+(){_MINUS}]"


class DigitFormat(NamedTuple):
    thousands_separator: str
    decimals: int
    has_indian_grouping: bool = False


@dataclass(frozen=True)
class NumberPattern:
    """The sign, affixes and digit layout of a number pattern."""

    start: int
    length: int
    """With `start`, the character range of the digits and the exponent."""
    digit_formats: dict[str, DigitFormat]
    """The format under each decimal separator that the pattern permits."""
    separators: str
    """The points and commas that occur in the digits."""
    negative_style: str
    prefix: str
    suffix: str
    unit: str
    exponent: str
    """The exponent with each digit as 0, such as `E-00`, or empty."""
    constant: float | None
    """The absolute value of a pattern without digits: infinity, or an accounting zero."""
    has_leading_zeros: bool
    """Leading zeros indicate an identifier, not a quantity."""


def get_other_separator(decimal: str) -> str:
    return "," if decimal == "." else "."


def _parse_digit_format(digits: str, decimal: str) -> DigitFormat | None:
    integer_part, _, fraction = digits.partition(decimal)
    if fraction and not fraction.isdigit():
        return None
    if not integer_part or integer_part.isdigit():
        return DigitFormat("", len(fraction))
    thousands_regex = rf"9{{1,3}}([{get_other_separator(decimal)}{_GROUPING}])[09]99(?:\1[09]99)*"
    lakh_regex = r"99?(,)(?:99,)+999"
    grouped = re.fullmatch(thousands_regex, integer_part) or re.fullmatch(lakh_regex, integer_part)
    if grouped is None:
        return None
    return DigitFormat(grouped[1], len(fraction), ",99," in integer_part)


@lru_cache(maxsize=4096)
def parse_number_pattern(pattern: str) -> NumberPattern | None:
    """Return the components of `pattern`, or None if it is not a number."""
    match = re.fullmatch(NUMBER_REGEX, pattern)
    if match is None:
        return None
    leading = match["leading"] or match["zero_prefix"] or ""
    trailing = match["trailing"] or match["zero_suffix"] or ""
    digits = match["digits"] or ""
    # In `900,-`, the dash denotes a zero fraction and is not a sign.
    sign_suffix = trailing.lstrip(f"-{_MINUS}") if digits.endswith((".", ",")) else trailing
    signs = "".join(re.findall(_SIGN_REGEX, leading)), "".join(re.findall(_SIGN_REGEX, sign_suffix))
    units = re.findall(f"%|{_UNIT_REGEX}", f"{leading} {trailing}")
    digit_formats = {
        separator: digit_format
        for separator in ".,"
        if (digit_format := _parse_digit_format(digits, separator))
    }
    if signs not in _SIGNS or len(units) > 1 or not digit_formats:
        return None
    negative_style = _SIGNS[signs]
    if negative_style == "minus" and not leading.startswith("-"):
        negative_style = "after_prefix"
    return NumberPattern(
        start=len(leading),
        length=len(pattern) - len(leading) - len(trailing),
        digit_formats=digit_formats,
        separators="".join(separator for separator in ".," if separator in digits),
        negative_style=negative_style,
        prefix=re.sub(_SIGN_REGEX, "", leading).lstrip(),
        suffix=re.sub(_SIGN_REGEX, "", trailing).rstrip(),
        unit=_UNIT_ALIASES.get(units[0], units[0].rstrip(".")) if units else "",
        exponent=(match["exponent"] or "").replace("9", "0"),
        constant=None if digits else inf if match["infinity"] else 0.0,
        has_leading_zeros=digits.startswith("09"),
    )
