"""A no-break space in a key or group equals a space."""

import polars as pl
import pytest

from outlier_pipeline import Pipeline
from outlier_pipeline.execution.lock.schema import insert_checksum

RULE = {"column": "x", "detector": "iqr", "group_by": "g", "action": "drop", "reason": "r"}


def build_frame(centers_by_group):
    rows = [
        (g, center + index % 3) for g, center in centers_by_group.items() for index in range(12)
    ]
    return pl.DataFrame(rows, ["g", "x"], orient="row")


@pytest.mark.parametrize("space", ["\u00a0", "\u2007", "\u202f"])
def test_group_with_no_break_space_joins_the_group_with_a_space(space):
    frame = build_frame({"New Town": 10, "Port": 900}).vstack(
        pl.DataFrame({"g": [f"New{space}Town"], "x": [900]})
    )
    audit = Pipeline.from_dict({"rules": [RULE]}).run(frame).audit
    assert audit.select("row", "group").rows() == [(25, "New Town")]


@pytest.mark.parametrize(("cell", "key"), [("A\u00a01", "A 1"), ("A 1", "A\u00a01")])
def test_exception_key_matches_across_space_characters(cell, key):
    rule = {"column": "x", "detector": "range", "max": 1, "action": "drop", "reason": "r"}
    spec = {"key": "id", "rules": [rule], "exceptions": [{"key": key, "reason": "r"}]}
    result = Pipeline.from_dict(spec).run(pl.DataFrame({"id": [cell, "B"], "x": [5, 5]}))
    assert result.cleaned["id"].to_list() == [cell]


def test_lock_keys_with_no_break_spaces_match(tmp_path):
    path = tmp_path / "spec.lock.json"
    training = build_frame({"A B": 100, "A_B": 500, "New_Town": 10})
    Pipeline.from_dict({"rules": [RULE]}).fit(training).save(path)
    # Release 0.1.0 stored such keys as separate groups.
    content = (
        path.read_text("utf-8").replace("A_B", "A\u00a0B").replace("New_Town", "New\u00a0Town")
    )
    path.write_bytes(insert_checksum(content.encode()))

    batch = pl.DataFrame({"g": ["New\u00a0Town", "New Town", "A B", "A\u00a0B"], "x": [9000] * 4})
    audit = Pipeline.from_dict({"rules": [RULE], "lock": str(path)}).run(batch).audit
    assert audit["upper"].to_list() == [15, 15, 105, 105]
