"""The commands and their options. This module has no heavy import, so `--help` is fast."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from outlier_pipeline.core.errors import append_hint, suggest_close_match
from outlier_pipeline.core.version import __version__

_INPUT_OPTIONS = (
    ("--separator", "CHAR", "the field separator, or tab or spaces"),
    ("--quote", "CHAR", "the quote character, or none"),
    ("--escape", "CHAR", "the character before a literal quote, or none"),
    ("--encoding", "CODEC", "the text encoding, such as cp1250"),
    ("--decimal", "CHAR", "the decimal separator"),
    ("--date-format", "FORMAT", "the date format, in strftime notation"),
    ("--missing", "MARKERS", "additional missing-value markers, comma-separated"),
    ("--types", "TYPES", "column types, such as zip=text,day=date"),
    ("--header-row", "LINE", "the line of the header, from 1"),
    ("--columns", "NAMES", "comma-separated names, for a file without a header"),
    ("--footer-rows", "COUNT", "the number of records at the end that are not data"),
    ("--comment-prefix", "TEXT", "the start of a comment record, or none"),
    ("--total-pattern", "REGEX", "matches a cell that labels a total, or none"),
    ("--skip-rows", "LINES", "comma-separated lines that are not data"),
    ("--data-rows", "LINES", "comma-separated lines that are data"),
)
_EPILOG = """\
examples:
  run-pipeline suggest data.csv --output new.yaml  draft a spec for your data
  run-pipeline configs/sales.yaml                  clean the spec's input
  run-pipeline configs/sales.yaml --input new.csv  clean another file with the same rules
  run-pipeline validate configs/*.yaml             validate specs without reading data
  run-pipeline fit configs/sales.yaml              save the fitted parameters as a lock
  run-pipeline check configs/*.yaml --junit j.xml  run the checks, and write no data
  run-pipeline diff sales.yaml --against main      compare two versions of a spec, row by row

exit status: 0 success, 1 the data failed a check, 2 could not run"""


class _StoreOnce(argparse.Action):
    """Rejects a repeated option, of which argparse's `store` action keeps the last value."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None
    ) -> None:
        if getattr(namespace, self.dest) is not None:
            raise argparse.ArgumentError(self, "given more than once, but it takes one value")
        setattr(namespace, self.dest, values)


def _require_nonempty(text: str) -> str:
    """Reject "": `--lock "$UNSET"` would refit, and `--input ""` read the working directory."""
    if not text:
        raise argparse.ArgumentTypeError("it is empty; is a variable not set?")
    return text


class _CommandParser(argparse.ArgumentParser):
    """The parser of one command."""

    def add_value(self, name: str, metavar: str, help_text: str, nargs: Any = None) -> None:
        """Add a positional argument or an option that takes nonempty text."""
        self.add_argument(
            name,
            metavar=metavar,
            help=help_text,
            nargs=nargs,
            type=_require_nonempty,
            action=_StoreOnce,
        )

    def add_flag(self, name: str, help_text: str) -> None:
        self.add_argument(name, action="store_true", help=help_text)

    def describe_unknown_argument(self, command: str, argument: str) -> str:
        options = [name[2:] for name in self._option_string_actions if name.startswith("--")]
        if not argument.startswith("-"):
            hint = "name a data file with --input" if "input" in options else None
            return append_hint(f'one argument too many: "{argument}"', hint)
        name = argument.partition("=")[0]
        # The leading dashes are excluded because they make all options similar.
        hint = suggest_close_match(name.lstrip("-"), options)
        return append_hint(f"{command} has no option {name}", hint and hint.replace('"', '"--', 1))


def _add_commands(parser: argparse.ArgumentParser) -> dict[str, _CommandParser]:
    """Add the subparsers to `parser`, and return them by command name."""
    subparsers = parser.add_subparsers(
        metavar="COMMAND", prog=parser.prog, title="commands", parser_class=_CommandParser
    )

    def add_command(name: str, purpose: str) -> _CommandParser:
        description = f"{purpose[0].upper()}{purpose[1:]}."
        return subparsers.add_parser(
            name, help=purpose, description=description, allow_abbrev=False
        )

    run = add_command("run", "write the cleaned data, the audit, the dropped rows and the summary")
    check = add_command("check", "run the rules and checks, and write only the requested files")
    fit = add_command("fit", "save the fitted parameters as a lock, for later batches")
    diff = add_command("diff", "compare the results of two specs on the same data")
    review = add_command("review", "append the undecided flags to a review file")
    export = add_command("export", "print the fitted bounds as a Great Expectations suite")
    suggest = add_command("suggest", "print a commented draft spec for a data file")
    validate = add_command("validate", "validate specs without reading data")
    add_command("schema", "print the spec's JSON Schema, for editors")

    for command in (run, fit, review, export):
        command.add_value("spec", "SPEC", "a YAML file of rules")
    for command in (check, validate):
        command.add_value("specs", "SPEC", "YAML files of rules", nargs="+")
    for command in (run, check, fit, review, export):
        command.add_value("--input", "PATH", "read this instead of the spec's input")
    for command in (run, check, fit, diff, review, export):
        command.add_value("--as-of", "DATE", "the date of today, CURRENT_DATE and until")
    run.add_value("--output", "PATH", "write the cleaned data here")
    for command in (run, check):
        command.add_value("--audit", "PATH", "write the audit here (.csv, .parquet or .jsonl)")
        command.add_value("--lock", "PATH", "apply this lock instead of fitting")
        command.add_value("--report", "PATH", "write an HTML report here")
        command.add_value("--junit", "FILE", "write the checks as JUnit XML")
    fit.add_value("--lock", "PATH", "write the lock here (default: lock:, or SPEC.lock.json)")
    export.add_value("--lock", "PATH", "export this lock instead of fitting")

    review.add_value("--output", "FILE", "the review file to create or update (required)")
    review.add_value("--lock", "PATH", "apply this lock instead of fitting")
    validate.add_flag("--resolved", "print the spec merged with its base specs")

    diff.add_value("old", "OLD", "the spec before the change; with --against, the only one")
    diff.add_value("new", "NEW", "the spec after the change", nargs="?")
    diff.add_value("--against", "REF", "compare the spec with its version in this git commit")
    diff.add_value("--input", "PATH", "compare on this instead of the new spec's input")
    diff.add_flag("--refit", "ignore both specs' locks, and fit on the input")

    suggest.add_value("data", "DATA", "a file, directory, glob or URL")
    suggest.add_value("--output", "SPEC", "write the draft to this new file")
    suggest.add_value("--target", "COLUMN", "a column to predict, which no rule may use")
    suggest.add_value("--format", "FORMAT", "the data's format (default: from its extension)")
    suggest.add_value("--sheet", "NAME", "the sheet of an Excel workbook")
    for name, metavar, help_text in _INPUT_OPTIONS:
        suggest.add_value(name, metavar, help_text)
    suggest.add_value("--table", "NAME", "the table, if DATA is a database URL")

    for command in (run, check, diff):
        command.add_value("--markdown", "FILE", "write a report for a pull request or job summary")
    for command in (run, check, fit):
        command.add_value("--cluster", "ADDRESS", "run on a Dask scheduler, or on `local`")
    for command in (run, check, fit, diff, validate):
        command.add_flag("--json", "print only JSON")
    for command in (run, check, fit, diff, review, validate, export):
        command.add_flag("--quiet", "print only errors and failed checks")
    for command in subparsers.choices.values():
        command.add_flag("--verbose", "log each stage to standard error")
    return subparsers.choices


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    """Parse a command line, whose default command is `run`. A usage error exits with status 2."""
    parser = argparse.ArgumentParser(
        prog="run-pipeline",
        usage="run-pipeline SPEC [options]\n       run-pipeline COMMAND ...",
        description="Clean outliers by the rules of a YAML spec, with an audit of every decision.\n"
        "Without a command, it runs the spec; `run-pipeline run --help` lists the options.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"run-pipeline {__version__}")
    commands = _add_commands(parser)
    if not arguments:
        parser.exit(2, parser.format_help())
    first = arguments[0]
    if first in ("-h", "--help", "--version"):
        return parser.parse_args(arguments)
    if first not in commands and first.isalpha() and not Path(first).exists():
        if first == "help":
            return parser.parse_args([*arguments[1:2], "--help"])
        hint = suggest_close_match(first, commands) or "see run-pipeline --help"
        parser.error(f'no command or spec "{first}"; {hint}')
    name, *remaining = arguments if first in commands else ["run", *arguments]
    command = commands[name]
    options, unknown = command.parse_known_intermixed_args(remaining)
    if unknown and first.startswith("-") and options.spec in commands:
        parser.error(f"the command comes before its options: run-pipeline {options.spec} ...")
    if unknown:
        command.error(command.describe_unknown_argument(name, unknown[0]))
    options.command = name
    return options
