import pytest

from outlier_pipeline.io.formats.delimited.records import index_records
from outlier_pipeline.io.formats.delimited.syntax import Syntax

QUOTED = b'"a","b ""c"""\r\n"1","2,\n3"\r\n'


@pytest.mark.parametrize("length", range(1, len(QUOTED)))
def test_index_records_is_regular_at_any_block_boundary(length):
    """Otherwise a file with every cell quoted would use the slow parser for irregular blocks."""
    assert index_records(QUOTED[:length].removesuffix(b"\r"), Syntax(",")).is_regular
