import pytest

from tests.cli.test_missing_cells import (
    CSV,
    EXPECTED_COUNTS,
    RANGE,
    create_pipeline,
    get_counts,
    get_failures,
)

pytestmark = pytest.mark.xdist_group("cluster")


def test_cluster_sums_missing_cells_over_files(cluster, tmp_path):
    header, *rows = CSV.splitlines()
    for index, row in enumerate(rows):
        (tmp_path / f"{index}.csv").write_text(f"{header},empty\n{row},\n", encoding="utf-8")
    pipeline = create_pipeline(
        [RANGE, RANGE | {"column": "empty"}],
        input={"missing": ["-999"]},
        checks={"max_missing": {name: 4 for name in EXPECTED_COUNTS if name != "x"}},
    )
    result = pipeline.check(tmp_path, cluster=cluster.address)
    assert get_failures(result) == [("has_values", "empty")]
    assert get_counts(result) | {"x": 2} == EXPECTED_COUNTS | {"empty": 0}
