"""`run-pipeline fit`: saves a spec's fit as a lock."""

import sys
from argparse import Namespace

from outlier_pipeline.api.lock_fitting import fit_and_save_lock
from outlier_pipeline.api.spec_file import SpecFile
from outlier_pipeline.cli.main import EXIT_CHECK_FAILED, EXIT_SUCCESS
from outlier_pipeline.cli.output import print_summary, show_progress_bar
from outlier_pipeline.reporting.summary import to_json


def run_command(options: Namespace) -> int:
    spec_file = SpecFile(options.spec, options.input, as_of=options.as_of)
    with show_progress_bar(options) as progress:
        result = fit_and_save_lock(spec_file, options.lock, options.cluster, progress)
    print_summary(result.training_summary, options)
    if options.json:
        sys.stdout.write(to_json(result.summary))
    elif result.is_saved and not options.quiet:
        for role, path in result.summary["outputs"].items():
            print(f"Wrote the {role} to {path}")
        if spec_file.pipeline.spec.settings.lock is None:
            print("To apply it, set lock: in the spec, or give --lock.")
    sys.stdout.flush()
    sys.stderr.writelines(f"{message}\n" for message in result.messages)
    return EXIT_SUCCESS if result.is_saved else EXIT_CHECK_FAILED
