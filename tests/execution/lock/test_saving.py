"""`Pipeline.save` and the `fit` command validate a fit alike, and write it durably."""

import os
import pickle
import shutil
from pathlib import Path

import polars as pl
import pytest

from outlier_pipeline import DataError, Pipeline, SpecError

FIXTURE = Path(__file__).parents[2] / "fixtures" / "format1"
TRAINING = pl.DataFrame({"x": [float(value) for value in (*range(59), 900)]})


def make_pipeline(detector, **options):
    rule = {"column": "x", "detector": detector, "action": "keep", "reason": "Test."}
    return Pipeline.from_dict({"rules": [rule | options]})


@pytest.mark.parametrize(
    ("frame", "message"),
    [(TRAINING.clear(), "no rows to fit on"), (TRAINING.clear(5), "could fit nothing")],
)
def test_save_keeps_a_valid_lock_when_the_fit_is_unusable(tmp_path, frame, message):
    pipeline, path = make_pipeline("iqr"), tmp_path / "lock.json"
    pipeline.fit(TRAINING).save(path)
    expected, fitted = path.read_bytes(), pickle.loads(pickle.dumps(pipeline.fit(frame)))
    with pytest.raises(DataError, match=message):
        fitted.save(path)
    assert path.read_bytes() == expected


@pytest.mark.parametrize("detector", ["lof", "knn", "one_class_svm"])
def test_save_requires_store_rows_but_fit_and_pickle_do_not(tmp_path, detector):
    fitted = pickle.loads(pickle.dumps(make_pipeline(detector).fit(TRAINING)))
    assert 60 in fitted.run(TRAINING).audit["row"]
    with pytest.raises(SpecError, match="store_rows: true"):
        fitted.save(tmp_path / "lock.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("option", "fit_status"), [("", 2), (", store_rows: true", 0)])
def test_released_lock_is_not_stale_under_store_rows(command, tmp_path, option, fit_status):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    spec = Path("spec.yaml")
    spec.write_text(spec.read_text().replace("detector: knn", f"detector: knn{option}"))
    assert command("check", spec).status == 0
    assert command("fit", spec).status == fit_status


def test_save_fsyncs_each_file_before_its_rename_and_the_directory_after(tmp_path, monkeypatch):
    calls = []

    def record_fsync(descriptor):
        calls.append((os.fstat(descriptor).st_ino, len(list(tmp_path.glob("lock.*")))))

    monkeypatch.setattr(os, "fsync", record_fsync)
    make_pipeline("knn", store_rows=True).fit(TRAINING).save(tmp_path / "lock.json")
    paths = (*tmp_path.glob("*.npz"), tmp_path / "lock.json", tmp_path)
    sidecar_file, lock, directory = (path.stat().st_ino for path in paths)
    assert calls == [(sidecar_file, 0), (lock, 0), (directory, 1), (directory, 2)]
