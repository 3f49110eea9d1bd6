"""`checks.max_age`: the age of a column's latest date."""

import math
from collections.abc import Iterator, Mapping
from datetime import date, datetime

import numpy as np

from outlier_pipeline.core.column import (
    KIND_PLURALS,
    MICROSECONDS_PER_DAY,
    ColumnType,
    Floats,
    format_canonical,
)
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.core.options import parse_date_literal
from outlier_pipeline.engine.table import Table
from outlier_pipeline.reporting.checks.result import CheckResult
from outlier_pipeline.rules.detectors.timeseries.sizes import format_duration
from outlier_pipeline.spec.checks import Checks

type LatestDate = tuple[float, ColumnType]
"""Microseconds since 1970, or -inf without any date, and the type of the cells."""


def find_latest_date(table: Table, name: str, rows: slice) -> LatestDate:
    column = table.get_column(name)
    if (kind := column.column_type.kind) != "date" and not column.get_missing_mask().all():
        with table.attach_spec_location(("checks", "max_age", name)):
            message = f"max_age needs dates, but {quote_text(name)} holds {KIND_PLURALS[kind]}"
            hint = "check input.types, or run `run-pipeline fit` again if the lock is older"
            raise DataError(message, hint=hint)
    values: Floats = column.numbers[rows] if kind == "date" else np.empty(0)
    return float(np.fmax.reduce(values, initial=-math.inf)), column.column_type


def check_max_age(
    checks: Checks, latest_dates: Mapping[str, LatestDate], today: date, now: datetime | None
) -> Iterator[CheckResult]:
    """Measure ages at the start of `today`, or at `now` for a limit that is not in whole days."""
    for name, limit in checks.max_age.items():
        path = ("checks", "max_age", name)
        latest, column_type = latest_dates.get(name, (-math.inf, ColumnType("date")))
        if latest == -math.inf:
            message = f"{quote_text(name)} has no date; the limit is {limit}"
            yield CheckResult("max_age", str(limit), None, False, message, path, column=name)
            continue
        reference = today.isoformat()
        has_times = column_type.resolution_microseconds < MICROSECONDS_PER_DAY
        if now is not None and has_times and limit.size % MICROSECONDS_PER_DAY:
            # A timestamp without a time zone is in local time.
            reference = (now.astimezone() if column_type.time_zone else now).isoformat(
                "T", "seconds"
            )
        age = max(parse_date_literal(reference).to_microseconds(column_type.time_zone) - latest, 0)
        latest_text = format_canonical(np.array([latest]), column_type)[0]
        message = (
            f"the latest {quote_text(name)} is {latest_text}, "
            f"{f'{format_duration(age)} before' if age else 'not before'} {reference}; "
            f"the limit is {limit}"
        )
        days, passed = round(age / MICROSECONDS_PER_DAY, 6), age <= limit.size
        yield CheckResult("max_age", str(limit), days, passed, message, path, column=name)
