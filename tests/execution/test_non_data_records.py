"""Non-data records are copied and listed in memory, under a lock and on a cluster."""

import pytest

from outlier_pipeline import Pipeline
from tests.io.formats.test_table_structure import (
    EXPORT,
    EXPORT_LINES,
    EXPORT_OPTIONS,
    get_listed_lines,
)


@pytest.mark.xdist_group("cluster")
@pytest.mark.parametrize("is_locked", [False, True])
@pytest.mark.parametrize("use_cluster", [False, True])
def test_non_data_records_are_handled_by_every_executor(request, tmp_path, is_locked, use_cluster):
    (source := tmp_path / "in").mkdir()
    # The first file has a trailing separator in its header.
    texts = {"a.csv": EXPORT.replace("shop,x", "shop,x,").replace("0\n", "0,\n"), "b.csv": EXPORT}
    for name, text in texts.items():
        (source / name).write_text(text)
    rule = {"column": "x", "detector": "range", "max": 100, "action": "cap", "reason": "Test."}
    pipeline = Pipeline.from_dict({"input": EXPORT_OPTIONS, "rules": [rule]})
    if is_locked:
        pipeline.fit(source).save(tmp_path / "lock.json")
        pipeline = pipeline.with_lock(tmp_path / "lock.json")
    address = request.getfixturevalue("cluster").address if use_cluster else None
    result = pipeline.run(source, output=f"{tmp_path}/out/", cluster=address)
    for name, text in texts.items():
        assert (tmp_path / "out" / name).read_text() == text.replace("900", "100")
    assert [*map(get_listed_lines, result.summary["input"]["files"])] == [EXPORT_LINES] * 2
