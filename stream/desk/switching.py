"""Turns the registry's plan into models that a worker can serve. What fails its trial is never served."""

import logging
from datetime import UTC, datetime
from typing import Any

import numpy as np

from churnwatch.features.bundle import Bundle
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import Ticket
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec
from churnwatch.stream.churn_model import ChurnModel
from churnwatch.stream.complaint_model import ComplaintModel
from churnwatch.stream.desk.registry import Plan, Registry
from churnwatch.stream.models import Models
from churnwatch.stream.reasons import Explainer

log = logging.getLogger(__name__)


def try_out(bundle: Bundle, settings: Settings) -> ChurnModel | ComplaintModel:
    """Load a bundle and score with it once."""
    try:
        if bundle.manifest.task == "complaint":
            complaint = ComplaintModel(bundle, settings.cell_status, settings.timezone)
            complaint.classify([Ticket(event_id="1", subscriber_id="1", time=datetime.now(UTC), text="no signal")])
            return complaint
        model = ChurnModel(bundle)
        usual = np.array(model.serving.usual, np.float32)
        scores = model.predict(np.stack([usual, np.zeros_like(usual), np.full_like(usual, np.nan)]))
        width = len(model.inputs.features) + len(model.inputs.attributes.names)
        if scores.shape != (3,) or not ((scores >= 0) & (scores <= 1)).all():
            raise ValueError("its scores are not probabilities")
        if len(usual) != width or not model.serving.thresholds:
            raise ValueError("its manifest lacks usual levels or thresholds")
        return model
    except ChurnwatchError:
        raise
    except Exception as error:  # onnxruntime's errors share no base class
        raise ChurnwatchError(f"The bundle {bundle.manifest.version} can't be served: {error}") from None


class Switcher:
    def __init__(self, registry: Registry, settings: Settings, spec: FeatureSpec, own: Models) -> None:
        self._registry, self._settings, self._spec, self._own = registry, settings, spec, own
        self._plan, self._models = Plan([], [], None), own
        self._loaded: dict[str, Any] = {}
        self.refused: dict[str, str] = {}

    def poll(self) -> Models | None:
        """The models to serve from now on, if they have changed. This blocks, so keep it off the worker's thread."""
        plan = self._registry.plan()
        if plan == self._plan:
            return None
        refused: dict[str, str] = {}
        churn = self._newest_good(plan.churn, refused) or self._own.churn
        complaint = self._newest_good(plan.complaint, refused) or self._own.complaint
        shadow = self._newest_good([plan.shadow] if plan.shadow else [], refused)
        models = Models(
            churn, Explainer(churn), complaint, shadow if shadow and shadow.version != churn.version else None
        )
        self._loaded = {model.version: model for model in (churn, complaint, shadow) if model}
        self._plan, self.refused = plan, refused
        if models.versions == self._models.versions:
            return None
        self._models, own = models, self._own.versions
        parts = (
            f"{role} {version} ({'from --models' if own.get(role) == version else 'published'})"
            for role, version in models.versions.items()
        )
        log.info("Now serving %s.", ", ".join(parts))
        return models

    def _newest_good(self, versions: list[str], refused: dict[str, str]) -> Any:
        for version in reversed(versions):
            try:
                return self._loaded.get(version) or self._load(version)
            except ChurnwatchError as error:
                refused[version] = str(error)
                log.warning("Not serving the model %s: %s", version, error)
        return None

    def _load(self, version: str) -> ChurnModel | ComplaintModel:
        model = try_out(self._registry.bundle(version), self._settings)
        if isinstance(model, ChurnModel) and (differences := model.spec_for(self._settings).differences(self._spec)):
            raise ChurnwatchError(f"The churn bundle was made for other features: {', '.join(differences)}.")
        return model
