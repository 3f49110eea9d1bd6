"""`run-pipeline export`: prints the fitted bounds as a Great Expectations suite."""

import sys
from argparse import Namespace

from outlier_pipeline.api.spec_file import SpecFile
from outlier_pipeline.checks.export import export_suite
from outlier_pipeline.cli.main import EXIT_SUCCESS
from outlier_pipeline.reporting.summary import to_json


def run_command(options: Namespace) -> int:
    pipeline = SpecFile(options.spec, options.input, options.lock, options.as_of).get_pipeline()
    suite, omissions = export_suite(pipeline, options.input)
    sys.stdout.write(to_json(suite))
    sys.stdout.flush()
    if not options.quiet:
        sys.stderr.writelines(f"{omission}\n" for omission in omissions)
    return EXIT_SUCCESS
