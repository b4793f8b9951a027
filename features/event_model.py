"""What the manifest of a churn model trained on events holds. Training writes it and the worker reads it."""

import msgspec

from churnwatch.features.spec import FeatureSpec
from churnwatch.features.table_encoding import TableEncoding


class EventInputs(msgspec.Struct, kw_only=True):
    """The graph's columns: `features` as `Moments.model_inputs` gives them, then the encoded profile attributes."""

    spec: FeatureSpec
    features: list[str]
    attributes: TableEncoding


class EventServing(msgspec.Struct, kw_only=True):
    horizon_days: int
    thresholds: list[tuple[float, float]]  # (alerts a day as a share of active subscribers, threshold), by rising share
    usual: list[float | None]  # each column's usual level, or None where it is usually missing
