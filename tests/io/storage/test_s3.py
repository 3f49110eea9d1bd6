import json
import sys

import pytest

from outlier_pipeline import DataError, Pipeline, PipelineError
from outlier_pipeline.io.dataset.inputs import list_input_files, open_file
from outlier_pipeline.io.storage.s3 import S3Path

ROWS = "id,x\n1,5\n2,500\n"


def test_run_writes_beside_input_object(bucket, spec, command):
    bucket({"d/s [1]+.csv": ROWS})
    result = command(spec(input=f"{bucket.url}/d/s [1]+.csv"), "--json")
    assert json.loads(result.out)["input"]["path"] == f"{bucket.url}/d/s [1]+.csv"
    objects = bucket()
    suffixes = [
        ".cleaned.audit.csv",
        ".cleaned.csv",
        ".cleaned.dropped.csv",
        ".cleaned.summary.json",
    ]
    assert list(objects) == [f"d/s [1]+{suffix}" for suffix in [*suffixes, ".csv"]]
    assert objects["d/s [1]+.cleaned.csv"] == "id,x\n1,5\n"


@pytest.mark.parametrize("source", ["in", "in/", "in/**/*.csv"])
def test_run_reads_prefix_or_glob(bucket, spec, files, command, source):
    bucket({"in/a.csv": ROWS, "in/b/c.csv": ROWS, "in/b/": "", "in/_SUCCESS": "ok", "in2.csv": "y"})
    audit = f"{bucket.url}/audit.jsonl"
    assert command(spec(input=f"{bucket.url}/{source}", output="out/", audit=audit)).status == 0
    assert [name for name in files() if "/" in name] == ["out/a.csv", "out/b/c.csv"]
    entries = bucket()["audit.jsonl"].splitlines()
    assert [json.loads(entry)["file"] for entry in entries] == ["a.csv", "b/c.csv"]


def test_run_removes_only_stale_objects(bucket, spec, files, command, tmp_path):
    files({"in/a.csv": ROWS, "in/b.csv": ROWS})
    bucket({"out/mine.csv": "mine"})
    assert command(spec(input="in", output=f"{bucket.url}/out/")).status == 0
    assert command("spec.yaml", "--input", "in/a*").status == 2
    (tmp_path / "in/b.csv").unlink()
    assert command("spec.yaml").status == 0
    sibling_keys = ["out.audit.csv", "out.dropped.csv", "out.summary.json"]
    assert list(bucket()) == [*sibling_keys, "out/a.csv", "out/mine.csv"]


@pytest.mark.parametrize(
    ("source", "output", "expected_message"),
    [
        ("/in/a.csv", "/in/a.csv", "would overwrite the input"),
        ("/in/", "/in/out/", "within the input"),
        ("/in/b.csv", "/o.csv", "does not exist"),
        ("-absent/a.csv", "/o.csv", "NoSuchBucket"),
        ("/in/a.csv", "-absent/o.csv", "NoSuchBucket"),
        ("/bad.csv", "/o.csv", "{}/bad.csv, line 3"),
    ],
)
def test_run_rejects_invalid_input_or_output(
    bucket, spec, command, source, output, expected_message
):
    before = bucket({"in/a.csv": ROWS, "bad.csv": "id,x\n1,2\n1,2,3\n1,2\n"})
    result = command(spec(input=bucket.url + source, output=bucket.url + output))
    assert (result.status, expected_message.format(bucket.url) in result.err) == (2, True), (
        result.err
    )
    assert bucket() == before


def test_run_rejects_changed_object(bucket, spec, tmp_path):
    bucket({"a.csv": ROWS})
    pipeline = Pipeline.from_yaml(tmp_path / spec(input=f"{bucket.url}/a.csv"))
    (file,) = list_input_files(pipeline.spec, None).files
    with pytest.raises(DataError, match="changed during the run"):
        pipeline.run(progress=lambda *_: bucket({"a.csv": "id,x\n9,9\n"}))
    with pytest.raises(DataError, match="changed during the run"):
        open_file(pipeline.spec, file)
    assert list(bucket()) == ["a.csv"]


def test_lock_passes_to_later_run(bucket, spec, files, tmp_path):
    files({"a.csv": ROWS, "b.csv": "id,x\n9,9\n"})
    pipeline = Pipeline.from_yaml(tmp_path / spec(input="a.csv", output=f"{bucket.url}/o.csv"))
    pending_inputs = [tmp_path / "b.csv"]
    with pytest.raises(PipelineError, match="another run"):
        pipeline.run(progress=lambda *_: pending_inputs and pipeline.run(pending_inputs.pop()))
    objects = bucket()
    assert (len(objects), objects["o.csv"]) == (4, "id,x\n9,9\n")
    assert json.loads(objects["o.summary.json"])["rows"]["input"] == 1


def test_interrupted_commit_leaves_no_summary(bucket, spec, files, command):
    files({"a.csv": ROWS})
    name, move = spec(input="a.csv", output=f"{bucket.url}/o.csv"), S3Path.move_to
    assert command(name).status == 0
    expected_keys = list(bucket())

    def move_or_fail(staged, final):
        if "dropped" in final.name:
            raise ConnectionResetError
        move(staged, final)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(S3Path, "move_to", move_or_fail)
        assert command(name).status == 2
    assert "o.summary.json" not in bucket({".o.csv.partial/killed/whole.partial": "half"})
    assert command(name).status == 0
    assert list(bucket()) == expected_keys


def test_import_error_names_extra(spec, command, monkeypatch):
    monkeypatch.delitem(sys.modules, "outlier_pipeline.io.storage.s3")
    monkeypatch.setitem(sys.modules, "boto3", None)
    assert "pip install 'outlier_pipeline[s3]'" in command(spec(input="s3://bucket/a.csv")).err
