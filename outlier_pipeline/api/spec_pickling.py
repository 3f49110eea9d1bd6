"""Converts a spec to built-in types and back, so that a pickle names no internal class."""

from pathlib import Path
from pickle import PicklingError
from typing import Any

from outlier_pipeline.spec.document import PlainScalar, SpecDocument
from outlier_pipeline.spec.loader import load_spec
from outlier_pipeline.spec.models import Spec


def serialize_spec_document(spec: Spec) -> dict[str, Any]:
    """Return the document of `spec`. Raises PicklingError if `spec` differs from its document."""
    document, reloaded = spec.document, load_spec(spec.document)
    if (reloaded.settings, reloaded.rules) != (spec.settings, spec.rules):
        raise PicklingError("cannot pickle a spec that was modified after it was loaded")
    return {
        "data": _convert_scalars(document.data),
        "path": document.path and str(document.path),
        "label": document.label,
        "sha256": document.sha256,
        "key_positions": document.key_positions,
        "value_positions": document.value_positions,
        "sources": document.sources,
        "base_paths": document.base_paths,
        "disabled_rules": document.disabled_rules,
        "ignores_drop_decisions": document.ignores_drop_decisions,
    }


def deserialize_spec_document(state: dict[str, Any]) -> Spec:
    """Validate the result of `serialize_spec_document` again, and return the spec."""
    document = SpecDocument(**state)
    document.data, document.path = (
        _convert_scalars(state["data"]),
        state["path"] and Path(state["path"]),
    )
    return load_spec(document)


def _convert_scalars(node: Any) -> Any:
    """Replace each `PlainScalar` in `node` with a 1-tuple of its text, and the reverse."""
    match node:
        case dict():
            return {str(key): _convert_scalars(value) for key, value in node.items()}
        case list():
            return list(map(_convert_scalars, node))
        case PlainScalar():
            return (str(node),)
        case (text,):
            return PlainScalar(text)
    return node
