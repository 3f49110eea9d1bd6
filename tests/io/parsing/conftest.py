import polars as pl
import pytest

from outlier_pipeline.core.column import ColumnRequirement
from outlier_pipeline.io.parsing import ParseOptions, parse_columns


class FrameCellProvider:
    """A `CellProvider` over a frame, which records the column names of each pass."""

    def __init__(self, frame, batch_rows=100_000, head_rows=1_000):
        self.frame, self.batch_rows, self.head_rows = frame, batch_rows, head_rows
        self.passes = []

    def map_batches(self, names, function):
        self.passes.append(list(names))
        frame = pl.DataFrame({name: self.frame.get_column(name) for name in names})
        starts = range(0, max(len(frame), 1), self.batch_rows)
        return [function(frame.slice(start, self.batch_rows)) for start in starts]

    def read_head(self):
        return self.frame.head(self.head_rows)

    def format_row_location(self, row):
        return f"line {row + 2}"


@pytest.fixture(scope="session")
def create_provider():
    return FrameCellProvider


@pytest.fixture(scope="session")
def parse_column():
    """Return a function that parses a Series or a list of text as column `x`."""

    def parse_cells(cells, parse_as="number", *, other_columns=(), keep_text=False, **options):
        series = cells if isinstance(cells, pl.Series) else pl.Series(cells, dtype=pl.String)
        others = {f"other {index}": other for index, other in enumerate(other_columns)}
        provider = FrameCellProvider(pl.DataFrame({"x": series, **others}))
        return parse_columns(
            provider, {"x": ColumnRequirement(parse_as, keep_text)}, ParseOptions(**options)
        ).get("x")

    return parse_cells
