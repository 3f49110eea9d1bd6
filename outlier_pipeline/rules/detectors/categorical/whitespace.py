import numpy as np
import polars as pl

from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags

# Line breaks and single tabs inside a cell are content.
_EXTRA_SPACE = r"[\t\p{Zs}]{2,}|[\u00A0\u2007\u202F]"
_EDGE_SPACE = r"\A\s|\s\z"


def has_extra_whitespace(text: pl.Series) -> pl.Series:
    return text.str.contains(f"{_EDGE_SPACE}|{_EXTRA_SPACE}")


class Whitespace(Detector):
    """Flags text with leading, trailing, repeated or no-break whitespace.

    The expected value is the text stripped, with each run of spaces collapsed to one.
    """

    names = ("whitespace",)
    tags = DetectorTags(
        kinds=("text",),
        text_view="untrimmed",
        outputs=frozenset({"expected", "repair"}),
        category="constraint",
        requires_fit=False,
        accepts_unfiltered_rows=True,
    )

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        text = sample.columns[0].to_text().cast(pl.String)
        rows = has_extra_whitespace(text).arg_true()
        expected = text.gather(rows).str.strip_chars().str.replace_all(_EXTRA_SPACE, " ")
        is_repairable = np.ones(len(rows), dtype=bool)
        return Detections(
            rows.to_numpy().astype(np.intp), expected=expected, repairable_mask=is_repairable
        )
