"""Objects and prefixes in S3. boto3 reads the endpoint and credentials from its settings."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from io import BytesIO
from itertools import batched
from pathlib import Path
from typing import IO, Any

from outlier_pipeline.core.error_translation import require_extra
from outlier_pipeline.core.errors import DataError, PipelineError, SpecError
from outlier_pipeline.io.storage.globs import matches_glob
from outlier_pipeline.io.storage.input_location import build_input_changed_error
from outlier_pipeline.io.storage.local import LocalPath
from outlier_pipeline.io.storage.path import FileVersion, StoragePath, build_concurrent_run_error
from outlier_pipeline.io.storage.temporary_files import create_temporary_path, remove_temporary_path

with require_extra("s3", "an s3:// URL"):
    import boto3
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import (
        BotoCoreError,
        ClientError,
        IncompleteReadError,
        NoCredentialsError,
        ReadTimeoutError,
        ResponseStreamingError,
    )

_DOWNLOAD_ATTEMPTS = 5
_MAX_KEYS_PER_DELETE = 1000
_CHECKSUM_METADATA = "outlier-pipeline-sha256"
_DIRECTORY_BUCKET_SUFFIXES = ("--x-s3", "--xa-s3")


@lru_cache(maxsize=1)
def _get_client(*_cache_key: object) -> Any:
    return boto3.session.Session().client("s3")


class _DownloadedPath(Path):
    """The local copy of an object. `format` returns the URL, so that messages name the object."""

    url = ""

    def __format__(self, format_spec: str) -> str:
        return format(self.url or str(self), format_spec)


class _NotFoundError(DataError):
    pass


class _AccessDeniedError(DataError, PermissionError):
    pass


_ERROR_TYPES: dict[str | None, type[DataError]] = {
    "404": _NotFoundError,
    "NoSuchKey": _NotFoundError,
    "403": _AccessDeniedError,
    "AccessDenied": _AccessDeniedError,
}


@dataclass(frozen=True)
class S3Path(StoragePath):
    bucket: str
    key: str

    @classmethod
    def from_url(cls, url: str) -> S3Path:
        bucket, _, key = url[len("s3://") :].partition("/")
        if not re.fullmatch(r"[\w.-]+", bucket):
            hint = "write s3://bucket/key; keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            raise SpecError("an s3:// URL must start with a bucket's name", hint=hint)
        return cls(bucket, key.rstrip("/"))

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> S3Path:
        return S3Path(self.bucket, self.key.rpartition("/")[0])

    def __truediv__(self, name: str) -> S3Path:
        return S3Path(self.bucket, self._prefix + name)

    @property
    def _prefix(self) -> str:
        return f"{self.key}/" if self.key else ""

    @contextmanager
    def _open_client(self, operation: str) -> Iterator[Any]:
        """Yield the client, and translate its errors into "cannot `operation` URL"."""
        try:
            settings = (item for item in os.environ.items() if item[0].startswith("AWS_"))
            yield _get_client(os.getpid(), *settings)
        except (ClientError, BotoCoreError, Boto3Error) as error:
            code = error.response["Error"].get("Code") if isinstance(error, ClientError) else None
            if code in ("412", "PreconditionFailed"):
                if operation == "write":
                    raise build_concurrent_run_error(str(self)) from None
                raise build_input_changed_error(str(self)) from None
            hint = None
            if isinstance(error, NoCredentialsError):
                hint = "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            error_type = _ERROR_TYPES.get(code, DataError)
            raise error_type(f"cannot {operation} {self}: {error}", hint=hint) from None

    def get_version(self) -> FileVersion | None:
        with suppress(_NotFoundError), self._open_client("read") as client:
            if self.key:
                head = client.head_object(Bucket=self.bucket, Key=self.key)
                return FileVersion(head["ContentLength"], head["ETag"])
        return None

    def compute_checksum(self) -> str:
        """Return the SHA-256, or the ETag of an object that was not uploaded with one.

        An ETag changes on `move_to` under SSE-KMS or in a directory bucket.
        """
        recorded = self._object_metadata["Metadata"].get(_CHECKSUM_METADATA)
        if recorded is None:
            return str(self._object_metadata["ETag"]).strip('"')
        if self.name.endswith(".partial"):
            return str(recorded)
        # A tool that edits a published object may preserve its metadata.
        path = self.fetch_local_copy(
            FileVersion(self._object_metadata["ContentLength"], self._object_metadata["ETag"])
        )
        try:
            return LocalPath(path).compute_checksum()
        finally:
            remove_temporary_path(path)

    @cached_property
    def _object_metadata(self) -> Any:
        """Cached, so that `move_to` copies the version that `compute_checksum` described."""
        with self._open_client("read") as client:
            return client.head_object(Bucket=self.bucket, Key=self.key)

    def exists(self) -> bool:
        return self.get_version() is not None or self.is_directory()

    def is_directory(self) -> bool:
        return any(self._list_entries("", MaxKeys=1))

    def _list_entries(self, prefix: str, **parameters: int) -> Iterator[dict[str, Any]]:
        """A truncated page can be empty, for example where it spans only delete markers."""
        if self.bucket.endswith(_DIRECTORY_BUCKET_SUFFIXES):
            # A directory bucket rejects a prefix that does not end in "/".
            prefix = prefix[: prefix.rfind("/") + 1]
        with self._open_client("list") as client:
            pages = client.get_paginator("list_objects_v2")
            for page in pages.paginate(
                Bucket=self.bucket, Prefix=self._prefix + prefix, **parameters
            ):
                yield from page.get("Contents", [])

    def _list_objects(self, prefix: str = "") -> dict[str, FileVersion]:
        return {
            entry["Key"][len(self._prefix) :]: FileVersion(entry["Size"], entry["ETag"])
            for entry in self._list_entries(prefix)
        }

    def list_files(self, pattern: str, extensions: Collection[str] = ()) -> dict[str, FileVersion]:
        files = {
            name: version
            for name, version in self._list_objects(re.split(r"[*?[]", pattern)[0]).items()
            if version.size and matches_glob(name.split("/"), pattern.split("/"), extensions)
        }
        # A key with an empty segment could resolve outside a local output directory.
        if invalid_names := [name for name in files if "" in name.split("/")]:
            raise DataError(f"{self / invalid_names[0]} has an empty segment in its key; rename it")
        return files

    def read_bytes(self) -> bytes:
        self._download_object(buffer := BytesIO())
        return buffer.getvalue()

    def _download_object(self, file: IO[bytes], **conditions: str) -> None:
        """boto3 retries a request, but not a response body that is interrupted."""
        with self._open_client("read") as client:
            for attempt in range(1, _DOWNLOAD_ATTEMPTS + 1):
                response = client.get_object(Bucket=self.bucket, Key=self.key, **conditions)
                try:
                    with closing(response["Body"]) as body:
                        shutil.copyfileobj(body, file, 1 << 20)
                    return
                except IncompleteReadError, ReadTimeoutError, ResponseStreamingError:
                    if attempt == _DOWNLOAD_ATTEMPTS:
                        raise
                    file.seek(0)
                    file.truncate()

    def fetch_local_copy(self, version: FileVersion) -> Path:
        """Every pass reads this one copy, so all passes read the same bytes."""
        path = _DownloadedPath(create_temporary_path(self.name))
        path.url = str(self)
        with path.open("wb") as file:
            self._download_object(file, IfMatch=version.revision)
        return path

    def release_local_copy(self, local_copy: Path) -> None:
        remove_temporary_path(local_copy)

    @contextmanager
    def open_atomic_write(self, permissions_from: S3Path) -> Iterator[Path]:
        path = create_temporary_path(self.name)
        try:
            yield path
            arguments = {"Metadata": {_CHECKSUM_METADATA: LocalPath(path).compute_checksum()}}
            with self._open_client("write") as client:
                client.upload_file(str(path), self.bucket, self.key, ExtraArgs=arguments)
        finally:
            remove_temporary_path(path)

    def move_to(self, destination: S3Path) -> None:
        """Copy the object. The original is removed with its staging directory."""
        source = {"Bucket": self.bucket, "Key": self.key}
        arguments = {"CopySourceIfMatch": self._object_metadata["ETag"]}
        with destination._open_client("write") as client:
            client.copy(source, destination.bucket, destination.key, ExtraArgs=arguments)

    def remove_file(self) -> None:
        # In a versioned bucket, deleting an absent key would leave a delete marker.
        if self.get_version() is not None:
            with self._open_client("remove") as client:
                client.delete_object(Bucket=self.bucket, Key=self.key)

    def _remove_all(self) -> None:
        keys = [{"Key": self._prefix + name} for name in self._list_objects()]
        with self._open_client("remove") as client:
            for batch in batched(keys, _MAX_KEYS_PER_DELETE, strict=False):
                response = client.delete_objects(Bucket=self.bucket, Delete={"Objects": batch})
                # The request succeeds even if some keys fail.
                if errors := response.get("Errors"):
                    failed_path, cause = S3Path(self.bucket, errors[0]["Key"]), errors[0]["Code"]
                    raise DataError(f"cannot remove {failed_path}: {cause}")

    @contextmanager
    def acquire_lock(self, run_id: str, label: str) -> Iterator[Callable[[], None]]:
        """S3 has no lock that ends with its process, so the later run takes the lock."""
        marker = self / run_id / "running"

        def check_lock() -> None:
            if marker.get_version() is None:
                raise build_concurrent_run_error(label)

        self._remove_all()
        with marker._open_client("write") as client:
            client.put_object(Bucket=marker.bucket, Key=marker.key, Body=b"")
        try:
            if any(not name.startswith(run_id) for name in self._list_objects()):
                raise build_concurrent_run_error(label)
            yield check_lock
        finally:
            with suppress(PipelineError):
                (self / run_id)._remove_all()
