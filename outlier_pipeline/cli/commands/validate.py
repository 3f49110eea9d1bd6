"""`run-pipeline validate`: validates specs without reading data."""

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from outlier_pipeline.cli.main import EXIT_ERROR, EXIT_SUCCESS
from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.core.formatting import format_count
from outlier_pipeline.spec.loader import load_spec
from outlier_pipeline.spec.rendering import render_resolved_spec
from outlier_pipeline.spec.yaml_parser import read_document


def run_command(options: Namespace) -> int:
    results: list[dict[str, Any]] = []
    for path in options.specs:
        try:
            spec = load_spec(read_document(Path(path)))
        except SpecError as error:
            print(error, file=sys.stderr)
            results.append({"spec": path, "valid": False, "error": str(error)})
        else:
            results.append({"spec": path, "valid": True, "error": None})
            if options.resolved and options.json:
                results[-1]["resolved"] = render_resolved_spec(spec.document)
            elif options.resolved:
                separator = "---\n" if len(options.specs) > 1 else ""
                sys.stdout.write(separator + render_resolved_spec(spec.document))
            elif not (options.json or options.quiet):
                print(f"{path}: valid, {format_count(len(spec.rules), 'rule')}")
    if options.json:
        print(json.dumps(results, indent=2))
    return EXIT_SUCCESS if all(result["valid"] for result in results) else EXIT_ERROR
