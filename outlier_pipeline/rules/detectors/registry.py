"""The detectors by name. A new detector is one module and one entry in `_CLASSES`."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name

from outlier_pipeline.rules.detectors.base import Detector

_CLASSES = {
    "range": "validity.range.Range",
    "sentinel": "validity.sentinel.Sentinel",
    "not_numeric": "validity.not_numeric.NotNumeric",
    "missing": "validity.missing.Missing",
    "condition": "validity.condition.Condition",
    "zscore": "univariate.zscore.ZScore",
    "modified_zscore": "univariate.modified_zscore.ModifiedZScore",
    "mad": "univariate.modified_zscore.ModifiedZScore",
    "iqr": "univariate.iqr.Iqr",
    "percentile": "univariate.percentile.Percentile",
    "adjusted_iqr": "univariate.adjusted_iqr.AdjustedIqr",
    "gesd": "univariate.gesd.Gesd",
    "hampel": "timeseries.hampel.Hampel",
    "seasonal": "timeseries.seasonal.Seasonal",
    "flatline": "timeseries.flatline.Flatline",
    "rate_of_change": "timeseries.rate_of_change.RateOfChange",
    "level_shift": "timeseries.level_shift.LevelShift",
    "gap": "timeseries.gap.Gap",
    "duplicate": "validity.duplicate.Duplicate",
    "not_date": "validity.not_date.NotDate",
    "allowed_values": "categorical.allowed_values.AllowedValues",
    "pattern": "categorical.pattern.Pattern",
    "rare": "categorical.rare.Rare",
    "whitespace": "categorical.whitespace.Whitespace",
    "category_variant": "categorical.category_variant.CategoryVariant",
    "mahalanobis": "multivariate.mahalanobis.Mahalanobis",
    "isolation_forest": "multivariate.isolation_forest.IsolationForest",
    "lof": "multivariate.lof.Lof",
    "one_class_svm": "multivariate.one_class_svm.OneClassSvm",
    "knn": "multivariate.knn.Knn",
    "cellwise": "cellwise.detector.Cellwise",
}


class _LazyDetectorMapping(Mapping[str, type[Detector]]):
    """Imports a detector on first use: importing all would add a tenth to a short run."""

    def __getitem__(self, name: str) -> type[Detector]:
        detector: type[Detector] = resolve_name(f"{__package__}.{_CLASSES[name]}")
        return detector

    def __iter__(self) -> Iterator[str]:
        return iter(_CLASSES)

    def __len__(self) -> int:
        return len(_CLASSES)


DETECTORS_BY_NAME = _LazyDetectorMapping()


def list_detectors() -> list[type[Detector]]:
    return list(dict.fromkeys(DETECTORS_BY_NAME.values()))
