"""The churn methods, by the names that `--method` takes. Importing this loads none of them."""

import importlib
from typing import Any, NamedTuple


class Method(NamedTuple):
    module: str
    estimator: str
    max_rows: int  # larger samples are thinned to this, so that training takes minutes at most


ESTIMATORS = {
    "xgboost": Method("boosted", "BoostedTrees", 80_000),
    "fisher-risk": Method("fisher_risk", "FisherRiskEnsemble", 50_000),
    "rwbc": Method("rwbc", "RWBC", 50_000),
    "iga-bp": Method("iga_bp", "IGABP", 50_000),
    "swa-dnn": Method("swa_dnn", "SWADNN", 50_000),
}
CHURN_METHODS = ("auto", *ESTIMATORS)


def make_estimator(method: str, **parameters: Any) -> Any:
    module, estimator, _ = ESTIMATORS[method]
    return getattr(importlib.import_module(f"{__name__}.{module}"), estimator)(**parameters)
