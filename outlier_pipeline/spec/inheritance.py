"""Reads the base specs that `extends` names, and merges them with the spec into one document."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path

from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.spec.document import SpecDocument, SpecPath, SpecProblem
from outlier_pipeline.spec.merging import merge_documents
from outlier_pipeline.spec.validation import describe_value
from outlier_pipeline.spec.yaml_parser import MAX_SPEC_BYTES, MAX_YAML_NODES

MAX_INHERITANCE_DEPTH = 50

type DocumentReader = Callable[[Path], SpecDocument]


def resolve_inheritance(document: SpecDocument, read_base: DocumentReader) -> SpecDocument:
    """Return `document` merged with its bases, without the keys `extends` and `enabled`."""
    rules = document.data.get("rules")
    has_enabled_key = isinstance(rules, list) and any(
        isinstance(rule, dict) and "enabled" in rule for rule in rules
    )
    if "extends" not in document.data and not has_enabled_key:
        return document
    documents = list(_iter_documents(document, read_base))
    merged = merge_documents(documents)
    if len(documents) > 1:
        digests = "".join(f"{document.sha256}\n" for document in documents)
        merged.sha256 = hashlib.sha256(digests.encode()).hexdigest()
    return merged


def _iter_documents(root: SpecDocument, read_base: DocumentReader) -> Iterator[SpecDocument]:
    """Yield each file once, after its own bases, so `root` is last."""
    visited: set[Path] = set()
    byte_count, node_count = root.byte_count, root.node_count

    def visit_document(chain: list[SpecDocument]) -> Iterator[SpecDocument]:
        nonlocal byte_count, node_count
        document = chain[-1]
        if document.problems:
            raise document.build_error(*document.problems)
        for spec_path, path in _iter_base_paths(document):
            _check_chain(chain, spec_path, path)
            if path.resolve() in visited:
                continue
            visited.add(path.resolve())
            with document.attach_spec_location(spec_path):
                base = read_base(path)
                byte_count, node_count = byte_count + base.byte_count, node_count + base.node_count
                if byte_count > MAX_SPEC_BYTES or node_count > MAX_YAML_NODES:
                    limits = f"1 MB or {MAX_YAML_NODES:,} YAML nodes"
                    raise SpecError(f"a spec and its bases may not total over {limits}")
                if not isinstance(base.data, dict):
                    raise SpecError(f"the base spec {base.label} is not a YAML mapping")
            yield from visit_document([*chain, base])
        yield document

    return visit_document([root])


def _iter_base_paths(document: SpecDocument) -> Iterator[tuple[SpecPath, Path]]:
    value = document.data.get("extends", [])
    is_list = isinstance(value, list)
    for index, text in enumerate(value if is_list else [value]):
        spec_path: SpecPath = ("extends", index) if is_list else ("extends",)
        if not isinstance(text, str) or not text.strip() or "://" in text or "\0" in text:
            message = f"extends: expected the path of a local spec, found {describe_value(text)}"
            raise document.build_error(SpecProblem(spec_path, message))
        yield spec_path, document.resolve_path(text, spec_path)


def _check_chain(chain: list[SpecDocument], spec_path: SpecPath, path: Path) -> None:
    """Raise SpecError if extending `chain` by `path` forms a cycle or exceeds the depth limit."""
    ancestors = [document.path and document.path.resolve() for document in chain]
    if path.resolve() in ancestors:
        labels = [document.label for document in chain[ancestors.index(path.resolve()) :]]
        message = f"extends forms a cycle: {' -> '.join([*labels, labels[0]])}"
        raise chain[-1].build_error(SpecProblem(spec_path, message))
    if len(chain) > MAX_INHERITANCE_DEPTH:
        message = f"extends may not be nested over {MAX_INHERITANCE_DEPTH} levels deep"
        raise chain[-1].build_error(SpecProblem(spec_path, message))
