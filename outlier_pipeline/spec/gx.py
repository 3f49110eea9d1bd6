"""Imports Great Expectations lazily, without analytics or warnings."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from platform import python_version_tuple
from typing import Any

from outlier_pipeline.core.errors import InvalidValueError

_SUPPORTED_PYTHON = "3.14"


def check_installed() -> None:
    """Raise InvalidValueError if the library is not installed, as on an unsupported Python."""
    if find_spec("great_expectations") is None:
        version = ".".join(python_version_tuple()[:2])
        message = "this needs Great Expectations, which is not installed"
        hint = "reinstall outlier_pipeline with its dependencies"
        if version != _SUPPORTED_PYTHON:
            message = f"Great Expectations needs Python {_SUPPORTED_PYTHON}, and this is {version}"
            hint = f"install outlier_pipeline with python{_SUPPORTED_PYTHON}, or remove this key"
        raise InvalidValueError(message, hint=hint)


@contextmanager
def import_great_expectations() -> Iterator[Any]:
    """Yield the module. Suppress its warnings about pandas usage, which no spec can correct."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import great_expectations

        yield great_expectations
