"""JUnit XML: a suite per spec, with a case for the run itself and one per check."""

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from outlier_pipeline.core.formatting import escape_control_characters
from outlier_pipeline.reporting.checks.result import get_outcome
from outlier_pipeline.reporting.renderers import terminal
from outlier_pipeline.reporting.renderers.messages import format_check_title
from outlier_pipeline.reporting.renderers.spec_run_result import SpecRunResult

_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def render_ci_report(spec_runs: Sequence[SpecRunResult]) -> str:
    root = Element("testsuites", name="run-pipeline")
    root.extend([_build_suite(spec_run) for spec_run in spec_runs])
    for parent in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            parent.set(count, str(len(list(parent.iter(tag)))))
    indent(root)
    xml = tostring(root, encoding="unicode")
    xml = _INVALID_XML_CHARACTERS.sub(lambda match: escape_control_characters(match[0]), xml)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{xml}\n'


def _build_suite(spec_run: SpecRunResult) -> Element:
    suite = Element("testsuite", name=spec_run.path, skipped="0")
    name_counts: Counter[str] = Counter()

    def add_case(name: str) -> Element:
        # CI systems identify a test case by its name, and merge cases with equal names.
        name_counts[name] += 1
        name += f" #{name_counts[name]}" if name_counts[name] > 1 else ""
        return SubElement(suite, "testcase", name=name, classname=spec_run.path, file=spec_run.path)

    run_case = add_case("the rules ran")
    if spec_run.error is not None:
        first_line = spec_run.error.partition("\n")[0]
        SubElement(run_case, "error", message=first_line).text = spec_run.error
        return suite
    SubElement(run_case, "system-out").text = terminal.render_summary(spec_run.summary)
    for check in spec_run.checks:
        element = add_case(format_check_title(check))
        if line := spec_run.get_check_line(check):
            element.set("line", str(line))
        if (outcome := get_outcome(check)) == "warning":
            # JUnit has no status for a warning.
            output = SubElement(element, "system-out")
            output.text = f"warning: {spec_run.format_check_message(check)}"
        elif outcome == "failed":
            failure = SubElement(element, "failure", message=check["message"], type=check["name"])
            failure.text = spec_run.format_check_message(check)
    return suite
