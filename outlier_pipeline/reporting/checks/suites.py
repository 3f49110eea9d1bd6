"""Loads the expectations of a spec: the inline ones, then those of its suite file."""

import json
from typing import Any

from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.spec.document import SpecPath, SpecProblem
from outlier_pipeline.spec.expectations import Expectation, parse_expectation
from outlier_pipeline.spec.models import Spec

_SUITE_PATH = ("checks", "suite")


def load_expectations(spec: Spec) -> list[tuple[Expectation, SpecPath]]:
    """Return each expectation of `spec` with the spec path that defines it."""
    checks = spec.settings.checks
    if checks is None:
        return []
    expectations: list[tuple[Expectation, SpecPath]] = [
        (expectation, ("checks", "expectations", index))
        for index, expectation in enumerate(checks.expectations)
    ]
    if checks.suite is not None:
        expectations += [(entry, _SUITE_PATH) for entry in _read_suite(spec, checks.suite)]
    return expectations


def _read_suite(spec: Spec, spec_value: str) -> list[Expectation]:
    path = spec.resolve_path(spec_value, *_SUITE_PATH)

    def build_error(*messages: str) -> SpecError:
        problems = (SpecProblem(_SUITE_PATH, f"{path}: {text}") for text in messages)
        return spec.document.build_error(*problems)

    try:
        suite = json.loads(path.read_bytes())
    except OSError as cause:
        raise build_error(f"cannot read the suite: {cause.strerror}") from None
    except (ValueError, RecursionError) as cause:
        raise build_error(f"expected a suite in JSON: {cause}") from None
    entries = suite.get("expectations") if isinstance(suite, dict) else None
    if not isinstance(entries, list) or not entries:
        raise build_error('expected a suite with one or more entries under "expectations"')
    expectations, problems = [], []
    for number, entry in enumerate(entries, 1):
        try:
            resolved = _substitute_parameters(entry, suite.get("suite_parameters"))
            expectations.append(parse_expectation(resolved))
        except (ValueError, RecursionError) as cause:
            problems.append(f"expectation {number}: {cause}")
    if problems:
        raise build_error(*problems)
    return expectations


def _substitute_parameters(value: Any, parameters: Any) -> Any:
    """Replace each `{"$PARAMETER": name}` in `value` whose name is in `parameters`."""
    if not isinstance(value, dict) or not isinstance(parameters, dict):
        return value
    if isinstance(name := value.get("$PARAMETER"), str) and name in parameters:
        return parameters[name]
    return {key: _substitute_parameters(item, parameters) for key, item in value.items()}
