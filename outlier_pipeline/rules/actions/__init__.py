"""The actions. A new action is one module and one entry in `ACTIONS`."""

from outlier_pipeline.rules.actions.base import Action, Drop, Keep
from outlier_pipeline.rules.actions.cap import Cap
from outlier_pipeline.rules.actions.impute import Impute
from outlier_pipeline.rules.actions.power import BoxCox, YeoJohnson
from outlier_pipeline.rules.actions.repair import Repair
from outlier_pipeline.rules.actions.replace import Replace
from outlier_pipeline.rules.actions.set_null import SetNull
from outlier_pipeline.rules.actions.transforms import Log, Log1p

ACTIONS: tuple[type[Action], ...] = (
    Drop,
    Cap,
    Keep,
    SetNull,
    Impute,
    Repair,
    Replace,
    Log,
    Log1p,
    BoxCox,
    YeoJohnson,
)
