"""`run-pipeline schema`: prints the JSON Schema of a spec."""

import json
from argparse import Namespace

from outlier_pipeline.cli.main import EXIT_SUCCESS
from outlier_pipeline.spec.json_schema import build_json_schema


def run_command(options: Namespace) -> int:
    print(json.dumps(build_json_schema(), indent=2))
    return EXIT_SUCCESS
