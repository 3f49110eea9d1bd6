"""Drafts the rule for dates in the future."""

from collections import Counter
from datetime import date

import numpy as np

from outlier_pipeline.api.suggest.rule import MAX_EXAMPLES, DraftRule
from outlier_pipeline.core.formatting import format_list

_EPOCH = date(1970, 1, 1)
_MAX_FUTURE_FRACTION = 0.1
_MIN_GAP_DAYS = 31
_MIN_GAP_INTERVALS = 5
_MIN_SCHEDULE_GAP_DAYS = 3653


def draft_future_date_rule(name: str, day_counts: Counter[int], today: date) -> DraftRule | None:
    """Draft a `range` rule if a few future dates are separated from the others by a gap.

    Future dates that continue the column, such as due dates, are valid. `day_counts` is keyed by
    the day since 1970.
    """
    days, current_day = np.array(sorted(day_counts)), (today - _EPOCH).days
    past_count = int(np.count_nonzero(days <= current_day))
    if past_count in (0, len(days)):
        return None
    gaps = np.diff(days)
    past_interval = (
        np.quantile(gaps[: past_count - 1], 0.9, method="lower") if past_count > 1 else 0
    )
    min_gap = max(_MIN_GAP_DAYS, _MIN_GAP_INTERVALS * past_interval)
    if gaps[past_count - 1] > min_gap:
        first_index, maximum = past_count, "today"
    elif (wide_mask := gaps[past_count:] > max(min_gap, _MIN_SCHEDULE_GAP_DAYS)).any():
        first_index = past_count + int(wide_mask.argmax()) + 1
        maximum = _format_day(days[first_index - 1] + _MIN_SCHEDULE_GAP_DAYS)
    else:
        return None
    count = sum(day_counts[day] for day in days[first_index:])
    if count > max(_MAX_FUTURE_FRACTION * day_counts.total(), 1):
        return None
    examples = format_list(map(_format_day, days[first_index:][-MAX_EXAMPLES:]))
    return DraftRule(
        {"column": name, "detector": "range", "max": maximum},
        f"{count:,} of {day_counts.total():,} dates {'is' if count == 1 else 'are'} in the future, "
        f"such as {examples}. The others end on {_format_day(days[first_index - 1])}.",
        alternative_actions="set_null, if they are errors",
    )


def _format_day(day: int) -> str:
    """Unlike `date`, NumPy can represent a year after 9999."""
    return str(np.datetime64(int(day), "D"))
