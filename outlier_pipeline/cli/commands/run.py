"""`run-pipeline run`: cleans the data and writes the outputs."""

import sys
from argparse import Namespace

from outlier_pipeline.api.overwrite_check import check_requested_paths
from outlier_pipeline.api.pipeline import Pipeline
from outlier_pipeline.api.spec_file import SpecFile
from outlier_pipeline.cli import ci_reports
from outlier_pipeline.core.progress import ProgressCallback
from outlier_pipeline.reporting.summary import Summary, to_json


def run_command(options: Namespace) -> int:
    def run_pipeline(pipeline: Pipeline, progress: ProgressCallback) -> Summary:
        result = pipeline.run(options.input, **outputs, cluster=options.cluster, progress=progress)
        return result.summary

    outputs = {"output": options.output, "audit": options.audit, "report": options.report}
    spec_file = SpecFile(options.spec, options.input, options.lock, options.as_of)
    paths = ci_reports.get_requested_paths(options, *ci_reports.CI_REPORT_NAMES)
    access = check_requested_paths(paths, [spec_file], run_outputs=outputs)
    result = ci_reports.try_run_spec(spec_file, options, run_pipeline)
    if options.json and result.error is None:
        sys.stdout.write(to_json(result.summary))
    return ci_reports.write_ci_reports([result], options, access)
