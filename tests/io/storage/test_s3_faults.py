"""S3 behavior that moto does not show by itself, injected through botocore's event hooks."""

import hashlib
import io
import json
import os

import polars as pl
import pytest
from botocore.awsrequest import AWSResponse
from botocore.response import StreamingBody

from outlier_pipeline import DataError, PipelineError
from outlier_pipeline.io.storage import s3
from outlier_pipeline.io.storage.s3 import S3Path

ROWS = "id,x\n1,5\n2,500\n"
CLEANED = "id,x\n1,5\n"


@pytest.fixture
def register_hook(bucket, monkeypatch):
    """Registers an event handler on the product's client, but not on that of `bucket`."""
    client = s3.boto3.session.Session().client("s3")
    monkeypatch.setattr(s3, "_get_client", lambda *_: client)
    yield client.meta.events.register
    client.close()


def create_response(status_code, parsed):
    return AWSResponse("", status_code, {}, None), parsed


@pytest.mark.parametrize(("failure_count", "expected_status"), [(1, 0), (4, 0), (5, 2)])
def test_download_retries_an_interrupted_body(
    bucket, register_hook, spec, files, command, failure_count, expected_status
):
    bucket({"a.csv": ROWS})
    failures = iter(range(failure_count))

    def truncate_body(parsed, **_):
        if next(failures, None) is not None:
            content = parsed["Body"].read()
            parsed["Body"] = StreamingBody(io.BytesIO(content[:7]), len(content))

    register_hook("after-call.s3.GetObject", truncate_body)
    assert command(spec(input=f"{bucket.url}/a.csv", output="o.csv")).status == expected_status
    assert files().get("o.csv") == (None if expected_status else CLEANED)


def test_listing_continues_after_an_empty_truncated_page(
    bucket, register_hook, spec, files, command
):
    bucket({"a": "", "in/a.csv": ROWS})
    token = bucket.client.list_objects_v2(Bucket=bucket.name, MaxKeys=1)["NextContinuationToken"]

    def return_empty_first_page(params, **_):
        if "continuation-token" not in params["query_string"]:
            return create_response(200, {"IsTruncated": True, "NextContinuationToken": token})
        return None

    register_hook("before-call.s3.ListObjectsV2", return_empty_first_page)
    assert command(spec(input=f"{bucket.url}/in/", output="o.csv")).status == 0
    assert files()["o.csv"] == CLEANED


def test_listing_rejects_an_empty_path_segment_only_in_a_matching_key(bucket, spec, files, command):
    bucket({"a.csv": ROWS, "logs//x.log": "text"})
    assert command(spec(input=f"{bucket.url}/**/*.csv", output="out/")).status == 0
    assert files()["out/a.csv"] == CLEANED
    bucket({"logs//b.csv": ROWS})
    assert "logs//b.csv has an empty segment" in command("spec.yaml").err


def test_listing_ends_a_directory_bucket_prefix_in_a_slash(register_hook):
    prefixes = []

    def list_keys(params, **_):
        prefixes.append(params["query_string"]["prefix"])
        entries = [{"Key": f"in/d/{name}", "Size": 1, "ETag": "e"} for name in ("b.csv", "a1.csv")]
        return create_response(200, {"Contents": entries})

    register_hook("before-call.s3.ListObjectsV2", list_keys)
    assert list(S3Path("data--use1-az4--x-s3", "in").list_files("d/a*.csv")) == ["d/a1.csv"]
    assert prefixes == ["in/d/"]


def test_listing_tolerates_denied_access_above_the_input(
    bucket, register_hook, spec, files, command
):
    pl.DataFrame({"x": [5, 500]}).write_parquet(buffer := io.BytesIO())
    bucket.client.put_object(Bucket=bucket.name, Key="team/a.parquet", Body=buffer.getvalue())

    def deny_other_prefixes(params, **_):
        if not params["query_string"]["prefix"].startswith("team/"):
            return create_response(403, {"Error": {"Code": "AccessDenied"}})
        return None

    register_hook("before-call.s3.ListObjectsV2", deny_other_prefixes)
    assert command(spec(input=f"{bucket.url}/team/", output="o.csv")).status == 0
    assert files()["o.csv"] == "x\n5\n"


def test_delete_reports_a_per_key_error(bucket, register_hook):
    key = ".o.csv.partial/killed/whole.partial"
    bucket({key: "half"})
    response = create_response(200, {"Errors": [{"Key": key, "Code": "AccessDenied"}]})
    register_hook("before-call.s3.DeleteObjects", lambda **_: response)
    with (
        pytest.raises(DataError, match=f"cannot remove {bucket.url}/{key}: AccessDenied"),
        S3Path(bucket.name, ".o.csv.partial").acquire_lock("run", "o.csv"),
    ):
        pass


def test_copy_rejects_a_staged_object_replaced_after_its_checksum(bucket):
    staged, final = S3Path(bucket.name, "0.partial"), S3Path(bucket.name, "o.csv")
    with staged.open_atomic_write(final) as path:
        path.write_text(ROWS)
    assert staged.compute_checksum() == hashlib.sha256(ROWS.encode()).hexdigest()
    bucket({"0.partial": "replaced"})
    with pytest.raises(PipelineError, match="another run"):
        staged.move_to(final)
    assert "o.csv" not in bucket()


@pytest.fixture
def opaque_etags(monkeypatch):
    """As under SSE-KMS, every stored object, including a copy, gets an unrelated ETag."""
    from moto.s3.models import FakeKey

    def get_etag(key):
        return key.__dict__.setdefault("opaque_etag", f'"{os.urandom(16).hex()}"')

    monkeypatch.setattr(FakeKey, "etag", property(get_etag))


@pytest.mark.usefixtures("opaque_etags")
def test_stale_output_is_removed_unless_edited(bucket, spec, files, command, tmp_path):
    files({f"in/{name}.csv": ROWS for name in "abc"})
    assert command(spec(input="in", output=f"{bucket.url}/out/")).status == 0
    edited = {"Bucket": bucket.name, "Key": "out/c.csv"}
    metadata = bucket.client.head_object(**edited)["Metadata"]
    bucket.client.put_object(**edited, Body=CLEANED.replace("5", "6"), Metadata=metadata)
    for name in "bc":
        (tmp_path / f"in/{name}.csv").unlink()
    assert command("spec.yaml").status == 0
    assert [key for key in bucket() if key.startswith("out/")] == ["out/a.csv", "out/c.csv"]


def test_stale_output_recorded_by_etag_is_removed(bucket, spec, files, command, tmp_path):
    files({"in/a.csv": ROWS, "in/b.csv": ROWS})
    assert command(spec(input="in", output=f"{bucket.url}/out/")).status == 0
    summary = json.loads(bucket()["out.summary.json"])
    summary["files"][1]["checksum"] = hashlib.md5(CLEANED.encode()).hexdigest()
    bucket({"out/b.csv": CLEANED, "out.summary.json": json.dumps(summary)})
    (tmp_path / "in/b.csv").unlink()
    assert command("spec.yaml").status == 0
    assert "out/b.csv" not in bucket()
