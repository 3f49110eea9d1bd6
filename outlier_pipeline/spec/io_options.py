"""The `input` and `output` options of a spec."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from outlier_pipeline.core.options import NonBlankText, OptionError, Options, TextList
from outlier_pipeline.spec.read_options import ReadOptions


def _expand_path_shorthand(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


class _Location(Options):
    path: NonBlankText | None = Field(
        None, description="A file, directory, s3:// URL or input glob, relative to the spec."
    )
    database: NonBlankText | None = Field(
        None, repr=False, description="postgresql://user:${PASSWORD}@host/name or sqlite:///file."
    )
    table: TextList = Field((), description="A name, schema.name or [schema, name].")

    @model_validator(mode="after")
    def _check_location(self) -> Self:
        if self.path and (self.database or self.table):
            raise OptionError("path", "set either path, or database and table")
        if len(self.table) > 2 or not all(self.table) or "\0" in "".join(self.table):
            raise OptionError("table", "expected a name, or a schema and a name")
        return self


class Input(ReadOptions, _Location):
    query: NonBlankText | None = Field(None, description="A SELECT, instead of table.")

    @model_validator(mode="after")
    def _check_table_or_query(self) -> Self:
        if self.database is None and (self.table or self.query):
            key = "table" if self.table else "query"
            raise OptionError(key, f"{key} needs database", hint="add database: URL")
        if self.database is not None and bool(self.table) == bool(self.query):
            raise OptionError("database", "a database needs either table or query")
        return self


class Output(_Location):
    @model_validator(mode="after")
    def _check_destination(self) -> Self:
        if not self.path and not self.table:
            raise OptionError("table", "an output needs a path or a table")
        return self


type InputField = Annotated[Input, BeforeValidator(_expand_path_shorthand)]
type OutputField = Annotated[
    Output, BeforeValidator(_expand_path_shorthand, json_schema_input_type=str | Output)
]
