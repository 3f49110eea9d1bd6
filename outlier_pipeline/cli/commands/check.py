"""`run-pipeline check`: runs the rules and checks of one or more specs."""

import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

from outlier_pipeline.api.audit_file import write_audit_file
from outlier_pipeline.api.overwrite_check import check_requested_paths
from outlier_pipeline.api.pipeline import Pipeline
from outlier_pipeline.api.spec_file import SpecFile
from outlier_pipeline.cli import ci_reports
from outlier_pipeline.core.errors import PipelineError
from outlier_pipeline.core.progress import ProgressCallback
from outlier_pipeline.reporting.summary import Summary, to_json


def run_command(options: Namespace) -> int:
    def check_pipeline(pipeline: Pipeline, progress: ProgressCallback) -> Summary:
        result = pipeline.check(
            options.input, report=options.report, cluster=options.cluster, progress=progress
        )
        if options.audit:
            write_audit_file(result.audit, Path(options.audit), access)
        return result.summary

    if options.audit and options.cluster:
        hint = "use run, whose workers write the audit"
        raise PipelineError("check cannot take both --audit and --cluster", hint=hint)
    is_multi_spec = len(options.specs) > 1
    for name in ("lock", "audit", "report"):
        if is_multi_spec and getattr(options, name):
            raise PipelineError(f"--{name} takes one spec", hint="check each spec separately")
    spec_files = [
        SpecFile(path, options.input, options.lock, options.as_of) for path in options.specs
    ]
    paths = ci_reports.get_requested_paths(options, "audit", "report", *ci_reports.CI_REPORT_NAMES)
    access = check_requested_paths(paths, spec_files)

    print_headings = is_multi_spec and not (options.json or options.quiet)
    results = []
    for spec_file in spec_files:
        if print_headings:
            print(f"== {spec_file.path}")
        results.append(ci_reports.try_run_spec(spec_file, options, check_pipeline))
        if print_headings:
            print()
    if options.json:
        summaries: Any = [result.summary for result in results]
        sys.stdout.write(to_json(summaries if is_multi_spec else summaries[0]))
    elif print_headings:
        counts = Counter(result.status for result in results)
        print("{passed} passed, {failed} failed, {error} could not run.".format_map(counts))
    return ci_reports.write_ci_reports(results, options, access)
