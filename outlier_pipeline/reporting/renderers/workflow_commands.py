"""Keeps GitHub's runner from executing printed text as a workflow command.

The runner parses `::name::` after the leading whitespace of a line, and `##[name]` anywhere.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO


class WorkflowCommands(str):
    """Commands that the runner is meant to execute. Streams write them unescaped."""


def is_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def escape_workflow_commands(text: str) -> str:
    """JSON strings and double-quoted YAML scalars keep their values."""
    return re.sub(r"(?:\A|[\r\n])[^\S\r\n]*(?=::)", r"\g<0>\\", text).replace("##[", r"#\u0023[")


class _EscapingStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        is_trusted = isinstance(text, WorkflowCommands)
        self._stream.write(text if is_trusted else escape_workflow_commands(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def flush(self) -> None:
        self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def escape_standard_streams() -> Iterator[None]:
    if not is_github_actions():
        yield
        return
    with redirect_stdout(_EscapingStream(sys.stdout)), redirect_stderr(_EscapingStream(sys.stderr)):
        yield
