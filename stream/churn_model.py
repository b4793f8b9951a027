"""A churn bundle in service: moments in, probabilities out."""

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from churnwatch.features.bundle import MODEL, Bundle, ChurnGraph
from churnwatch.features.catalog import feature_names
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.event_model import EventInputs, EventServing, InputEncoder
from churnwatch.features.moments import Moments
from churnwatch.features.rows import ATTRIBUTE_PREFIX
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec


class ChurnModel:
    def __init__(self, bundle: Bundle) -> None:
        if bundle.manifest.task != "churn-events":
            raise ChurnwatchError(
                f"This is a {bundle.manifest.task} bundle, and events need a churn model trained on events: "
                "run `churnwatch train churn DIR` on a folder of history."
            )
        self.bundle, self.version = bundle, bundle.manifest.version
        self.inputs = msgspec.convert(bundle.manifest.inputs, EventInputs)
        self.serving = msgspec.convert(bundle.manifest.serving, EventServing)
        self.encode = InputEncoder(self.inputs.attributes)
        self.predict = ChurnGraph(bundle.files[MODEL])

    def spec_for(self, settings: Settings) -> FeatureSpec:
        """The features that `settings` ask for, which must be those that the model was trained on."""
        trained = self.inputs.spec
        spec = FeatureSpec.from_settings(settings, trained.activity_topic)
        differences = msgspec.structs.replace(trained, lateness_days=spec.lateness_days).differences(spec)
        if not differences and self.inputs.features != feature_names(spec.windows):
            differences = sorted(set(self.inputs.features) ^ set(feature_names(spec.windows))) or ["another order"]
        if differences:
            raise ChurnwatchError(
                f"The churn bundle was made for other features: {', '.join(differences)}. "
                "Use the settings that it was trained with, or train it again with these."
            )
        return spec

    def score(self, moments: Moments) -> NDArray[np.float32]:
        return self.predict(self.encode(moments))

    def score_table(self, frame: pd.DataFrame) -> NDArray[np.float32]:
        """Score rows as `churnwatch features` writes them."""
        missing = [name for name in self.inputs.features if name not in frame]
        if missing:
            raise ChurnwatchError(
                f"This model was trained on events, and the file lacks its features ({', '.join(missing[:5])}). "
                "Make them with `churnwatch features DIR --at TIME`, or use `churnwatch replay`."
            )
        try:
            features = frame[self.inputs.features].to_numpy(np.float32, na_value=np.nan)
        except ValueError as error:
            raise ChurnwatchError(f"A feature column holds something other than numbers: {error}.") from None
        attributes = frame[[name for name in frame if str(name).startswith(ATTRIBUTE_PREFIX)]]
        attributes = attributes.rename(columns=lambda name: name.removeprefix(ATTRIBUTE_PREFIX))
        return self.predict(np.hstack([features, self.inputs.attributes.transform(attributes)]))
