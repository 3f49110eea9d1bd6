"""`run-pipeline review`: appends a spec's undecided flags to a review file."""

import sys
from argparse import Namespace
from pathlib import Path

from outlier_pipeline.api.review import update_review_file
from outlier_pipeline.api.spec_file import SpecFile
from outlier_pipeline.cli.main import EXIT_SUCCESS
from outlier_pipeline.cli.output import show_progress_bar
from outlier_pipeline.core.errors import PipelineError
from outlier_pipeline.core.formatting import format_count


def run_command(options: Namespace) -> int:
    if options.output is None:
        raise PipelineError("review requires --output", hint="add --output reviewed.csv")
    spec_file = SpecFile(options.spec, options.input, options.lock, options.as_of)
    path = Path(options.output)
    with show_progress_bar(options) as progress:
        result = update_review_file(spec_file, path, progress)
    if not options.quiet:
        added, undecided = format_count(result.added_count, "flag"), result.undecided_count
        print(f"Added {added} to {path}, which has {format_count(undecided, 'undecided row')}.")
        if undecided:
            print(
                "Set decision to keep, drop or replace (with corrected_value), and give a reason."
            )
        if not result.is_listed:
            print("To apply the decisions, name the file under exceptions: in the spec.")
    if result.is_lock_missing:
        message = "no rule was evaluated, since the spec's lock does not exist"
        print(f"warning: {message}; run `run-pipeline fit`, then review again", file=sys.stderr)
    if result.keyless_count:
        flags = format_count(result.keyless_count, "flag")
        print(f"warning: omitted {flags} of rows whose key is missing", file=sys.stderr)
    return EXIT_SUCCESS
