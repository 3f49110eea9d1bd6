"""Drafts rules for sentinel values and for values outside a physical range."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from outlier_pipeline.api.suggest.column_roles import MIN_VALUES, split_name_words
from outlier_pipeline.api.suggest.profile import compute_trimmed_range
from outlier_pipeline.api.suggest.rule import (
    DraftRule,
    RuleMapping,
    get_finite_values,
    to_yaml_number,
)
from outlier_pipeline.core.column import Column, Floats, Mask
from outlier_pipeline.core.formatting import (
    format_count,
    format_list,
    format_number,
    format_percent,
    quote_text,
)

_SENTINEL_PATTERN = re.compile(r"-?9+[789](\.9+|\.25)?|-9(\.9+)?|-?8{3,}|-?7{3,}")
_INTEGER_TYPE_LIMITS = (-32768, -32767, 32767, 65535, 2**31 - 1, -(2**31), 2**32 - 1)
_MAX_SENTINELS_PER_TAIL = 3
_RANGES_BY_WORD: dict[str, tuple[float, float | None]] = {
    "age": (0, 120),
    **dict.fromkeys(("humid", "humidity", "rh"), (0, 105)),
    **dict.fromkeys(("lat", "latitude"), (-90, 90)),
    **dict.fromkeys(("lon", "lng", "longitude"), (-180, 360)),
    **dict.fromkeys(("height", "weight", "area", "distance", "duration", "speed"), (0, None)),
}
_MAX_OUT_OF_RANGE_FRACTION = 0.05


def draft_missing_value_rules(
    columns: dict[str, Column], names: list[str], *, is_sampled: bool
) -> list[DraftRule]:
    """Draft the `set_null` rules for the columns `names`, and apply them to `columns` in place."""
    occurrences: dict[tuple[float, ...], list[tuple[str, int, Floats]]] = {}
    range_rules = []
    for name in names:
        column = columns[name]
        x = get_finite_values(column)
        if values := tuple(sorted(_find_sentinels(x))):
            column = nullify_cells(column, np.isin(column.numbers, values))
            occurrences.setdefault(values, []).append((name, len(x), get_finite_values(column)))
        if rule := _draft_range_rule(column):
            range_rules.append(rule)
            column = apply_null_rule(rule, column)
        columns[name] = column
    noun = "sampled cell" if is_sampled else "cell"
    return [
        *(_draft_shared_sentinel_rule(*item, noun) for item in occurrences.items()),
        *range_rules,
    ]


def draft_rare_missing_value_rules(
    sampled: Column, tail_values: Floats, row_count: int, drafted: list[DraftRule]
) -> Iterator[DraftRule]:
    """Draft rules for the values that the sample lacks. `tail_values` come from all rows."""
    name, x, (low, high) = sampled.name, get_finite_values(sampled), compute_trimmed_range(sampled)
    column = replace(sampled, values=np.append(x[(x >= low) & (x <= high)], tail_values), text=None)
    column_rules = [rule for rule in drafted if name in rule.columns]
    for rule in column_rules:
        column = apply_null_rule(rule, column)
    if values := sorted(_find_sentinels(get_finite_values(column))):
        cell_mask = np.isin(column.numbers, values)
        column = nullify_cells(column, cell_mask)
        frequency = f"{format_count(int(cell_mask.sum()), 'cell')} of {row_count:,}"
        yield _draft_sentinel_rule({"column": name}, values, frequency, get_finite_values(column))
    has_range = any(rule.options["detector"] == "range" for rule in column_rules)
    if not has_range and (range_rule := _draft_range_rule(column, row_count)):
        yield range_rule


def apply_null_rule(rule: DraftRule, column: Column) -> Column:
    """Return `column` with NaN in the cells that the `sentinel` or `range` rule flags."""
    x, rule_options = column.numbers, rule.options
    outside_mask = (x < rule_options.get("min", -np.inf)) | (x > rule_options.get("max", np.inf))
    return nullify_cells(column, outside_mask | np.isin(x, rule_options.get("values", [])))


def nullify_cells(column: Column, cell_mask: Mask) -> Column:
    return replace(column, values=np.where(cell_mask, np.nan, column.numbers))


def _find_sentinels(x: Floats) -> Iterator[float]:
    """Yield the sentinels in each tail. Several are tested together, since 998 can mask 999."""
    values, counts = np.unique(x, return_counts=True)
    for _tail in range(2):
        values, counts = values[::-1], counts[::-1]
        for tail_size in range(min(_MAX_SENTINELS_PER_TAIL, len(values) - 2), 0, -1):
            others = np.repeat(values[tail_size:], counts[tail_size:])
            pairs = list(zip(values[:tail_size], counts[:tail_size], strict=True))
            if len(others) >= MIN_VALUES - 1 and all(
                _is_sentinel(value, count, others) for value, count in pairs
            ):
                yield from (float(value) for value, _ in pairs)
                values, counts = values[tail_size:], counts[tail_size:]
                break


def _is_sentinel(value: float, count: int, others: Floats) -> bool:
    """Test `value`, which occurs `count` times. `others` is sorted by distance from it."""
    is_code = (
        bool(_SENTINEL_PATTERN.fullmatch(str(to_yaml_number(value))))
        or value in _INTEGER_TYPE_LIMITS
    )
    is_round = value < 0 and value % 100 == 0
    if not (is_code or is_round or value == -1):
        return False
    # Among prices such as 49, 199 and 4.99, 999 is a valid price.
    ends_in_nine = (others % 10 == 9) | (np.round(others % 1, 2) == 0.99)
    if value > 0 and ends_in_nine.mean() > 0.4:
        return False
    gap = abs(value / 2 - others[0] / 2) * 2
    span = abs(others[0] / 2 - others[int(0.99 * (len(others) - 1))] / 2) * 2
    if value < 0 <= others.min():
        if value != -1:
            return is_code or count >= 3
        # -1 belongs to the distribution if the counts decrease from 1 through 0 to -1.
        zero_count, one_count = np.count_nonzero(others == 0), np.count_nonzero(others == 1)
        is_tail = count < 2 * zero_count and zero_count < one_count
        return count >= 2 and bool(others.max() > 3) and not is_tail
    if count >= 3:
        # Require a wide gap, or a count far above that of the nearby values.
        nearby_count = int(np.count_nonzero(np.abs(others - value) < 0.1 * abs(value)))
        is_point_mass = is_code and abs(value) > 900 and count > 10 * max(nearby_count, 1)
        return bool(gap > span or is_point_mass)
    return is_code and gap > 2 * span and (abs(value) > 900 or gap > 5 * span)


def _draft_shared_sentinel_rule(
    values: tuple[float, ...], occurrences: list[tuple[str, int, Floats]], noun: str
) -> DraftRule:
    names = [name for name, _, _ in occurrences]
    cell_count = sum(value_count - len(others) for _, value_count, others in occurrences)
    name, _, others = min(occurrences, key=lambda entry: len(entry[2]) / entry[1])
    percentage = format_percent(cell_count, sum(value_count for _, value_count, _ in occurrences))
    column_suffix = f" of {quote_text(name)}" if len(occurrences) > 1 else ""
    rule_options: RuleMapping = {"column": names[0]}
    if len(names) > 1:
        label = "-".join(str(to_yaml_number(value)).replace("-", "minus-") for value in values)
        rule_options = {"name": f"missing-as-{label}", "columns": names}
    return _draft_sentinel_rule(
        rule_options,
        values,
        f"{format_count(cell_count, noun)} ({percentage})",
        others,
        column_suffix,
    )


def _draft_sentinel_rule(
    rule_options: RuleMapping,
    values: Sequence[float],
    frequency: str,
    others: Floats,
    column_suffix: str = "",
) -> DraftRule:
    reason = (
        f"{format_list(map(format_number, values), 'or')} fills {frequency}, "
        f"while the other values{column_suffix} range "
        f"from {format_number(others.min())} to {format_number(others.max())}. "
        "It is probably a sentinel for a missing value."
    )
    options = {"detector": "sentinel", "values": [to_yaml_number(value) for value in values]}
    return DraftRule(rule_options | options, reason, "set_null", "impute replaces them instead")


def _draft_range_rule(column: Column, row_count: int | None = None) -> DraftRule | None:
    """Draft the range that the column's name implies, if nearly all values are within it."""
    words = split_name_words(column.name)
    word = next((word for word in reversed(words[-2:]) if word in _RANGES_BY_WORD), None)
    if word is None or {"change", "diff", "delta", "gain", "loss", "log"}.intersection(words):
        return None
    (low, high), x = _RANGES_BY_WORD[word], column.numbers
    # The age may be a building's, so the maximum applies only if a gap precedes it.
    if word == "age" and ((x > 105) & (x <= 125)).any():
        high = None
    outside_mask = np.isfinite(x) & ((x < low) | (x > (np.inf if high is None else high)))
    count = int(np.count_nonzero(outside_mask))
    value_count = row_count or len(get_finite_values(column))
    if not count or count > max(_MAX_OUT_OF_RANGE_FRACTION * value_count, 1):
        return None
    limits = {"min": low} | ({} if high is None else {"max": high})
    extreme_value = x[outside_mask][np.argmax(np.abs(x[outside_mask]))]
    upper_text = "" if high is None else f" or above {high}"
    reason = (
        f"Its name implies no value below {low}{upper_text}, but {count:,} of {value_count:,} "
        f"values {'is' if count == 1 else 'are'}, such as {format_number(extreme_value)}."
    )
    rule_options = {"column": column.name, "detector": "range", **limits}
    return DraftRule(rule_options, reason, "set_null")
