from dataclasses import replace

from outlier_pipeline.rules.detectors.validity.not_numeric import NotNumeric


class NotDate(NotNumeric):
    """Flags cells that are neither a valid date nor missing, such as 2024-02-30.

    Without it, such a cell stops every later rule on its column.
    """

    names = ("not_date",)
    tags = replace(NotNumeric.tags, kinds=("date",))
