import polars as pl
import pytest

from outlier_pipeline import Pipeline

RULES = [
    {
        "name": "high",
        "column": "x",
        "detector": "range",
        "max": 10,
        "action": "cap",
        "reason": "R.",
    },
    {"column": "x", "detector": "iqr", "threshold": 50, "action": "drop", "reason": "R."},
]
REVIEW_FILE = """\
key,rule,value,decision,corrected_value,reason,by
3,high,50,keep,,Seen.,Ana
18,high,50,replace,2.5,Typo.,Bo
27,high,50,drop,,Test.,Bo
33,high,51,keep,,Changed since.,Ana
"""


@pytest.mark.parametrize("is_locked", [False, True])
@pytest.mark.parametrize("is_clustered", [False, True])
def test_executors_apply_same_decisions(tmp_path, monkeypatch, request, is_locked, is_clustered):
    monkeypatch.setattr("outlier_pipeline.execution.streaming.PARTITION_ROWS", 10)
    monkeypatch.setattr("outlier_pipeline.execution.streaming._MAX_PARTITION_BATCHES", 1)
    values = [50 if key in (3, 18, 27, 33) else key % 7 for key in range(40)]
    (tmp_path / "in").mkdir()
    for index, part in enumerate(pl.DataFrame({"id": range(40), "x": values}).iter_slices(10)):
        part.write_csv(tmp_path / "in" / f"{index}.csv")
    (path := tmp_path / "reviewed.csv").write_text(REVIEW_FILE)
    pipeline = Pipeline.from_dict({"key": "id", "rules": RULES, "exceptions": str(path)})
    pipeline = pipeline.fit(tmp_path / "in") if is_locked else pipeline
    address = request.getfixturevalue("cluster").address if is_clustered else None
    paths = {"output": f"{tmp_path}/out/", "audit": tmp_path / "audit.csv"}
    result = pipeline.run(tmp_path / "in", cluster=address, report=tmp_path / "r.html", **paths)
    expected = dict(enumerate(values)) | {18: 2.5, 33: 10}
    del expected[27]
    assert (
        dict(
            pl.read_csv(tmp_path / "out" / "?.csv", schema={"id": pl.Int64, "x": pl.Float64}).rows()
        )
        == expected
    )
    assert pl.read_csv(paths["audit"]).select("key", "action", "new_value", "note").rows() == [
        (3, "keep", None, "reviewed by Ana"),
        (18, "replace", 2.5, "reviewed by Bo"),
        (27, "drop", None, "reviewed by Bo"),
        (33, "cap", 10, None),
    ]
    assert "reviewed by Bo" in (tmp_path / "r.html").read_text()
    [file] = result.summary["review_files"]
    assert [file[name] for name in ("keep", "replace", "drop", "unmatched")] == [1, 1, 1, 1]
