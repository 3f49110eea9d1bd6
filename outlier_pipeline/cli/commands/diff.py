"""`run-pipeline diff`: compares the results of two specs on the same data."""

import sys
from argparse import Namespace
from pathlib import Path

from outlier_pipeline.api.diff import diff_specs
from outlier_pipeline.api.diff.renderer import render_diff_markdown, render_diff_text
from outlier_pipeline.api.overwrite_check import check_requested_paths
from outlier_pipeline.api.spec_file import SpecFile
from outlier_pipeline.cli.ci_reports import get_requested_paths, write_text_file
from outlier_pipeline.cli.main import EXIT_SUCCESS
from outlier_pipeline.cli.output import show_progress_bar
from outlier_pipeline.core.errors import PipelineError
from outlier_pipeline.reporting.summary import to_json


def run_command(options: Namespace) -> int:
    if (options.new is None) == (options.against is None):
        hint = "diff OLD NEW, or diff SPEC --against main"
        raise PipelineError("diff takes two specs, or one and --against", hint=hint)
    files = [
        SpecFile(path, options.input, as_of=options.as_of)
        for path in (options.old, options.new)
        if path
    ]
    access = check_requested_paths(get_requested_paths(options, "markdown"), files)
    with show_progress_bar(options) as progress:
        diff = diff_specs(options.against or files[0], files[-1], progress, refit=options.refit)
    if options.json:
        sys.stdout.write(to_json(diff))
    elif not options.quiet:
        sys.stdout.write(render_diff_text(diff))
    if options.markdown:
        write_text_file(Path(options.markdown), render_diff_markdown(diff), access)
    return EXIT_SUCCESS
