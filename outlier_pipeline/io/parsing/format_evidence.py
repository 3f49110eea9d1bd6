"""Checks that the batches, files or partitions of a column use the same format."""

from outlier_pipeline.core.column import Kind
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.io.parsing.format_inference import ORDER_NAMES

CONVENTION_ASPECTS: dict[Kind, str] = {"number": "decimal mark", "date": "date order"}


class FormatEvidence:
    """The first observed value of each format aspect of each column, such as its date order."""

    error_type: type[DataError] = DataError

    def __init__(self) -> None:
        self._first_observations: dict[tuple[str, str], tuple[str, str]] = {}

    def record_format(self, name: str, aspect: str, value: str, location: str) -> None:
        """Raise `error_type` if column `name` has another `value` at another `location`."""
        observation = location, ORDER_NAMES.get(value) or quote_text(value)
        first = self._first_observations.setdefault((name, aspect), observation)
        if first[0] != location and first[1] != observation[1]:
            (first_location, first_value), (location, value) = sorted([first, observation])
            message = (
                f"column {quote_text(name)} uses {first_value} as its {aspect} "
                f"in {first_location} but {value} in {location}"
            )
            hint = "use one format throughout, or run the inputs separately under one lock"
            raise self.error_type(message, hint=hint)
