"""The schema of an output that is in the input's format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from outlier_pipeline.io.formats.passthrough import footer
from outlier_pipeline.io.formats.passthrough.metadata import merge_metadata, update_metadata
from outlier_pipeline.io.formats.passthrough.reader import ColumnLayout, Metadata
from outlier_pipeline.io.formats.passthrough.table import ArrowTable
from outlier_pipeline.io.formats.passthrough.thrift import Struct


@dataclass(frozen=True)
class OutputSchema:
    columns: Sequence[ColumnLayout]
    metadata: Metadata
    footer_metadata: Metadata | None

    def replace_fields(self, fields: Mapping[int, pa.Field]) -> OutputSchema:
        columns = list(self.columns)
        for index, field in fields.items():
            column = columns[index]
            is_retyped = field.type != column.field.type
            columns[index] = (
                ColumnLayout(field, column.codec) if is_retyped else replace(column, field=field)
            )
        return replace(self, columns=columns)


def find_common_layout(tables: Sequence[ArrowTable], name: str) -> ColumnLayout | None:
    """Return the column's layout, or None unless every file stores it with the same Arrow type."""
    layouts = [table.columns[name] for table in tables if name in table.columns]
    if len(layouts) < len(tables) or any(c.field.type != layouts[0].field.type for c in layouts):
        return None
    first = layouts[0]
    if any(_get_annotations(layout) != _get_annotations(first) for layout in layouts[1:]):
        first = replace(first, elements=(), stored_field=None)
    return replace(first, field=first.field.with_nullable(any(c.field.nullable for c in layouts)))


def _get_annotations(column: ColumnLayout) -> list[Struct]:
    annotations = (footer.TYPE, footer.CONVERTED_TYPE, footer.LOGICAL_TYPE)
    return [
        {key: element[key] for key in annotations if key in element} for element in column.elements
    ]


def build_schema(
    tables: Sequence[ArrowTable], columns: Mapping[str, ColumnLayout | pa.DataType]
) -> OutputSchema:
    """Each of `columns` is an input column's layout, or the type of a new or retyped column."""
    first = tables[0]
    layouts, new_fields = [], []
    for name, column in columns.items():
        if not isinstance(column, ColumnLayout):
            if name in first.columns:
                field = first.columns[name].field
                # These keys describe the previous type.
                type_keys = (b"_PL_", b"ARROW:extension:")
                items = (field.metadata or {}).items()
                metadata = {key: value for key, value in items if not key.startswith(type_keys)}
                field = pa.field(field.name, column, metadata=metadata or None)
            else:
                field = pa.field(name, column)
            new_fields.append(field)
            encoding = "PLAIN" if pa.types.is_floating(column) else None
            column = ColumnLayout(field, first.reader.columns[0].codec, encoding)
        layouts.append(column)
    indices = (table.range_index for table in tables)
    index = next(
        (candidate for candidate in indices if candidate and candidate.column_name in columns), None
    )
    merged = merge_metadata([table.reader.metadata for table in tables])
    metadata = update_metadata(merged, new_fields, index)
    footer_metadata = merge_metadata([table.reader.footer_metadata or {} for table in tables])
    return OutputSchema(layouts, metadata, footer_metadata or None)
