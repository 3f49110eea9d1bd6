"""Reads a spec, its review files and its lock from a git commit."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.engine.model import FittedModel
from outlier_pipeline.execution.exemption_loading import load_exemptions
from outlier_pipeline.execution.lock.arrays import get_sidecar_path
from outlier_pipeline.execution.lock.loader import parse_lock
from outlier_pipeline.io.formats.review_file import ReviewFile, read_review_file
from outlier_pipeline.spec.document import SpecDocument
from outlier_pipeline.spec.exemptions import ExemptionTable
from outlier_pipeline.spec.loader import load_spec
from outlier_pipeline.spec.models import Spec
from outlier_pipeline.spec.yaml_parser import parse_document

_FETCH_HINT = "check its name; in CI, set fetch-depth: 0, and write a branch as in origin/main"


class GitCommit:
    """The commit `ref` of the repository that contains `spec_path`."""

    def __init__(self, ref: str, spec_path: Path) -> None:
        self._ref, self._spec_path = ref, spec_path
        self._directory = spec_path.resolve().parent
        message = f"cannot find the commit {quote_text(ref)}"
        self._run_git(("rev-parse",), message, "without git, pass both specs: diff OLD NEW")
        # Later commands receive only the hash, which git cannot parse as an option.
        arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        self._hash = self._run_git(arguments, message, _FETCH_HINT).decode().strip()

    def read_spec(self) -> Spec:
        """Return the spec as it was in this commit, with its base files from the same commit."""
        hint = "a new spec has no earlier version to compare with"
        return load_spec(self._read_document(self._spec_path, hint), self._read_document)

    def _read_document(self, path: Path, hint: str | None = None) -> SpecDocument:
        return parse_document(self._read_blob(path, hint), path, f"{self._ref}:{path}")

    def read_exemptions(self, spec: Spec) -> ExemptionTable:
        with TemporaryDirectory() as directory:

            def open_file(path: Path) -> ReviewFile:
                copy = Path(directory, path.name)
                copy.write_bytes(self._read_blob(path, "commit the review file with its spec"))
                return read_review_file(copy, f"{self._ref}:{path}")

            return load_exemptions(spec, open_file)

    def read_lock(self, spec: Spec, path: Path) -> FittedModel:
        return parse_lock(
            spec,
            self._read_blob(path),
            f"{self._ref}:{path}",
            lambda stored: self._read_blob(get_sidecar_path(path, stored.sha256)),
        )

    def _read_blob(self, path: Path, hint: str | None = None) -> bytes:
        relative_path = Path(os.path.relpath(path.resolve(), self._directory)).as_posix()
        message = f"cannot read {path} at {quote_text(self._ref)}"
        return self._run_git(("cat-file", "blob", f"{self._hash}:./{relative_path}"), message, hint)

    def _run_git(self, arguments: tuple[str, ...], message: str, hint: str | None) -> bytes:
        """Return git's standard output. On failure, raise SpecError with `message` and `hint`."""
        try:
            result = subprocess.run(["git", *arguments], cwd=self._directory, capture_output=True)
        except OSError as error:
            raise SpecError(f"--against needs git, which did not start: {error.strerror}") from None
        if result.returncode:
            stderr = result.stderr.decode(errors="replace")
            cause = stderr.partition("\n")[0].removeprefix("fatal: ")
            raise SpecError(f"{message}: {cause}" if cause else message, hint=hint)
        return result.stdout
