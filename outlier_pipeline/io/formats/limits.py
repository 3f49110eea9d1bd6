"""Size limits of an input."""

from outlier_pipeline.core.errors import DataError

MAX_COLUMNS = 20_000
MAX_RECORD_BYTES = 16_000_000
RECORD_TOO_LONG_MESSAGE = "this record is over the limit of 16 MB"


def check_column_count(label: str, column_count: int) -> None:
    """Raise `DataError` for the input `label` if `column_count` exceeds `MAX_COLUMNS`."""
    if column_count > MAX_COLUMNS:
        message = f"{label} has at least {column_count:,} columns; the limit is {MAX_COLUMNS:,}"
        raise DataError(message, hint="remove the columns that you do not need")
