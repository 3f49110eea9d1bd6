"""`run-pipeline suggest`: drafts a spec for a data file."""

import csv
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from outlier_pipeline.api.suggest import suggest_spec
from outlier_pipeline.cli.main import EXIT_SUCCESS
from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.core.formatting import escape_control_characters
from outlier_pipeline.spec.read_options import ReadOptions


def run_command(options: Namespace) -> int:
    path = Path(options.output) if options.output else None
    input_options = {
        key: _parse_option(key, text)
        for key in (*ReadOptions.model_fields, "table")
        if (text := getattr(options, key, None))
    }
    draft = suggest_spec(options.data, input_options, spec_path=path, target=options.target)
    if path is None:
        sys.stdout.write(draft)
    else:
        print(escape_control_characters(f"Wrote the draft. Review it, then: run-pipeline {path}"))
    return EXIT_SUCCESS


def _parse_option(key: str, text: str) -> Any:
    """Convert the flag value `text` to the type of the input option `key`."""
    items = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    match key:
        case "header_row" | "footer_rows":
            return _parse_integer(key, text)
        case "skip_rows" | "data_rows":
            return [_parse_integer(key, item) for item in items]
        case "columns" | "missing":
            return items
        case "types":
            return dict(item.rpartition("=")[::2] for item in items)
    return text


def _parse_integer(key: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise SpecError(f"--{key.replace('_', '-')}: expected an integer, not {text!r}") from None
