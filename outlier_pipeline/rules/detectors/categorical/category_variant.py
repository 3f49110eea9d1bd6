import numpy as np
import polars as pl

from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.categorical.distinct import (
    count_distinct_values,
    find_rows,
    pack_texts,
    unpack_texts,
)
from outlier_pipeline.rules.detectors.categorical.spelling import (
    Vocabulary,
    find_variants,
    fit_vocabulary,
)
from outlier_pipeline.rules.detectors.tags import DetectorTags


class CategoryVariant(Detector):
    """Flags a spelling variant of a much more frequent value, such as FRANCE or Frnace.

    Values that differ in a digit, or that are both common, are never variants of each other.
    """

    names = ("category_variant",)
    tags = DetectorTags(
        kinds=("text",), outputs=frozenset({"expected", "repair"}), category="constraint"
    )

    def fit(self, sample: Sample) -> Fit:
        arrays = []
        for counts in count_distinct_values(sample).partition_by("group"):
            vocabulary = fit_vocabulary(counts)
            arrays.append(
                {
                    "spellings": pack_texts(vocabulary.spellings["value"]),
                    "counts": vocabulary.spellings["count"].to_numpy(),
                    "error_rates": vocabulary.error_rates,
                }
            )
        return Fit(pl.DataFrame({"count": sample.group_sizes}), arrays)

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        variants = []
        for counts in count_distinct_values(sample).partition_by("group"):
            arrays = fit.arrays[group := counts["group"][0]]
            spellings = pl.DataFrame(
                {"value": unpack_texts(arrays["spellings"]), "count": arrays["counts"]}
            )
            vocabulary = Vocabulary(spellings, arrays["error_rates"].astype(np.float64))
            matches = find_variants(counts["value"], vocabulary)
            variants.append(matches.with_columns(group=pl.lit(group, pl.Int32)))
        rows, entries = find_rows(sample, pl.concat(variants))
        return Detections(
            rows,
            note=entries["note"],
            expected=entries["expected"],
            repairable_mask=entries["is_repairable"].to_numpy(),
        )
