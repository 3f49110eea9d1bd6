"""Infers data types for the rows of a text input.

A column's type depends on all of its cells, so the rows are spooled until the input ends.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import polars as pl

from outlier_pipeline.core.changes import CellUpdates
from outlier_pipeline.core.column import ColumnRequirement
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.parallel import map_ordered
from outlier_pipeline.io.formats.ambiguity import (
    Notation,
    has_collision,
    is_ambiguous,
    may_collide,
    scan_notation,
)
from outlier_pipeline.io.formats.base import HEAD_ROWS, Reader
from outlier_pipeline.io.formats.column_loader import build_parse_options
from outlier_pipeline.io.formats.conversions import record_conversions
from outlier_pipeline.io.formats.polars_changes import build_frame
from outlier_pipeline.io.parsing import ParseOptions
from outlier_pipeline.io.parsing.candidates import DEFAULT_CONVENTIONS, ParseCandidate
from outlier_pipeline.io.parsing.conversion import TypeProfile, convert_text_column
from outlier_pipeline.io.parsing.format_inference import FormatResolver, find_candidate_conventions
from outlier_pipeline.io.storage.spool import FrameSpool

type FramePair = tuple[pl.DataFrame, pl.DataFrame]
"""A batch's cleaned rows and its dropped rows."""
type _Dtypes = dict[str, pl.DataType | None]


def convert_text_batches(
    reader: Reader,
    batches: Iterable[FramePair],
    cell_updates: Mapping[str, CellUpdates],
    parsed_columns: Container[str],
) -> Iterator[FramePair]:
    """Yield `batches` with each text column converted to its inferred type.

    `cell_updates` and `parsed_columns` need only be complete once `batches` is exhausted. A column
    outside `parsed_columns` and `input.types` is converted only if the conversion is lossless.
    """
    cleaned, dropped = FrameSpool(), FrameSpool()
    heights: list[tuple[int, int]] = []
    samples: dict[str, pl.Series] = {}
    for cleaned_frame, dropped_frame in batches:
        cleaned.append(cleaned_frame)
        dropped.append(dropped_frame)
        heights.append((cleaned_frame.height, dropped_frame.height))
        for column in cleaned_frame:
            if column.dtype == pl.String and not len(samples.get(column.name, ())):
                samples[column.name] = _sample_cells(column)
    column_types = {
        name: updates.column_type
        for name, updates in cell_updates.items()
        if updates.column_type.text_format
    }
    options = replace(build_parse_options(reader, reader.options, {}), locked_types=column_types)
    candidates, cleaned_types, dropped_types = _infer_types(
        reader, cleaned, dropped, samples, options, parsed_columns
    )
    for name, updates in cell_updates.items():
        if updates.is_transformed and cleaned_types.get(name):
            cleaned_types[name] = pl.Float64()
    record_conversions(reader, cleaned_types)

    def convert_frame(frame: pl.DataFrame, types: _Dtypes) -> pl.DataFrame:
        columns = [
            convert_text_column(column, candidates.get(name), types.get(name), options)
            if column.dtype == pl.String
            else column
            for name, column in zip(frame.columns, frame, strict=True)
        ]
        return build_frame(frame.columns, columns, frame.height)

    def convert_pair(pair: FramePair) -> FramePair:
        return convert_frame(pair[0], cleaned_types), convert_frame(pair[1], dropped_types)

    cleaned_heights, dropped_heights = zip(*heights, strict=True)
    frames = _iter_all_frames(cleaned, cleaned_heights), _iter_all_frames(dropped, dropped_heights)
    yield from map_ordered(convert_pair, zip(*frames, strict=True))


def _sample_cells(column: pl.Series) -> pl.Series:
    # The sample is copied, because a slice would retain its whole batch in memory.
    return pl.Series(column.alias("text").drop_nulls().head(HEAD_ROWS).to_list(), dtype=pl.String)


def _iter_all_frames(spool: FrameSpool, heights: tuple[int, ...]) -> Iterator[pl.DataFrame]:
    """Yield one frame per entry of `heights`, including the empty frames that `spool` omits."""
    frames = iter(spool)
    yield (first := next(frames))
    empty = first.clear()
    del first
    for height in heights[1:]:
        yield next(frames) if height else empty


def _list_candidates(name: str, sample: pl.Series, options: ParseOptions) -> list[ParseCandidate]:
    """Return a candidate for each kind that matches every cell of `sample`."""
    declared_kind = options.declared_kinds.get(name)
    kinds = [kind for kind in DEFAULT_CONVENTIONS if declared_kind in (None, kind)]
    if options.date_format:
        kinds.sort(key=lambda kind: kind != "date")
    candidates = []
    for kind in kinds:
        convention = DEFAULT_CONVENTIONS[kind]
        candidate = ParseCandidate(ColumnRequirement(), kind, convention, not declared_kind)
        profile = TypeProfile.from_cells(sample, candidate, options)
        if profile.matches_kind:
            if convention:
                convention = find_candidate_conventions(profile.parse_result, kind, options)[0]
            candidates.append(replace(candidate, convention=convention))
    return candidates


def _infer_types(
    reader: Reader,
    cleaned: FrameSpool,
    dropped: FrameSpool,
    samples: Mapping[str, pl.Series],
    options: ParseOptions,
    parsed_columns: Container[str],
) -> tuple[dict[str, ParseCandidate], _Dtypes, _Dtypes]:
    """Return each column's candidate, its type in `cleaned` and its type in `dropped`."""
    notations: defaultdict[tuple[str, ParseCandidate], Notation] = defaultdict(Notation)

    def profile_spool(
        spool: FrameSpool, candidates: Mapping[str, ParseCandidate]
    ) -> dict[str, TypeProfile]:
        """Profile the columns of `spool`, and update `notations` in the same pass."""

        def profile_batch(
            frame: pl.DataFrame,
        ) -> Iterator[tuple[str, TypeProfile, Notation | None]]:
            for name, candidate in candidates.items():
                cells = frame.get_column(name)
                profile = TypeProfile.from_cells(cells, candidate, options)
                is_optional = candidate.is_inferred and name not in parsed_columns
                needs_scan = profile.matches_kind and is_optional
                yield (
                    name,
                    profile,
                    scan_notation(cells, candidate, options) if needs_scan else None,
                )

        profiles = {name: TypeProfile() for name in candidates}
        batches = map_ordered(lambda frame: list(profile_batch(frame)), spool) if candidates else ()
        for name, profile, notation in chain.from_iterable(batches):
            profiles[name] |= profile
            if notation:
                notations[name, candidates[name]] |= notation
        return profiles

    pending = {name: _list_candidates(name, sample, options) for name, sample in samples.items()}
    candidates: dict[str, ParseCandidate] = {}
    cleaned_profiles: dict[str, TypeProfile] = {}
    while current := {name: remaining.pop(0) for name, remaining in pending.items() if remaining}:
        for name, profile in profile_spool(cleaned, current).items():
            if profile.matches_kind:
                candidates[name], cleaned_profiles[name] = current[name], profile
                del pending[name]
    dropped_profiles = profile_spool(dropped, candidates)

    evidence = {
        name: (candidate.kind, (cleaned_profiles[name] | dropped_profiles[name]).parse_result)
        for name, candidate in candidates.items()
    }
    resolver = FormatResolver(reader.format_row_location, reader.read_head(), options, evidence)
    resolved = {}
    for name, candidate in candidates.items():
        # An ambiguous column, or one with no values, remains text.
        with suppress(DataError):
            if evidence[name][1].kind_counts[candidate.kind] or not candidate.is_inferred:
                convention = candidate.convention and resolver.resolve_convention(name)
                resolved[name] = replace(candidate, convention=convention)
    retries = {name: resolved[name] for name in resolved if resolved[name] != candidates[name]}
    cleaned_profiles |= profile_spool(cleaned, retries)
    dropped_profiles |= profile_spool(dropped, retries)

    cleaned_types: _Dtypes = {}
    dropped_types: _Dtypes = {}
    for name, candidate in resolved.items():
        profile = cleaned_profiles[name] | dropped_profiles[name]
        dropped_types[name] = profile.resolve_dtype(candidate)
        dtype = dropped_types[name] or cleaned_profiles[name].resolve_dtype(candidate)
        cleaned_types[name] = dtype
        if dtype and (notation := notations.get((name, candidate))):
            frames = chain(cleaned, dropped) if dropped_types[name] else cleaned
            texts = (frame.get_column(name) for frame in frames)
            pairs = ((text, convert_text_column(text, candidate, dtype, options)) for text in texts)
            if is_ambiguous(notation, profile.parse_result, candidate) or (
                may_collide(notation, profile.parse_result, candidate) and has_collision(pairs)
            ):
                cleaned_types[name] = dropped_types[name] = None
    return resolved, cleaned_types, dropped_types
