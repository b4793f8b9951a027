"""The models that score a stream."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from churnwatch.features.bundle import MANIFEST, Bundle
from churnwatch.features.settings import Settings
from churnwatch.stream.churn_model import ChurnModel
from churnwatch.stream.complaint_model import ComplaintModel
from churnwatch.stream.reasons import Explainer


def churn_folder(folder: Path) -> Path:
    return folder if (folder / MANIFEST).exists() else folder / "churn"


@dataclass(frozen=True)
class Models:
    churn: ChurnModel
    explain: Explainer
    complaint: ComplaintModel | None  # without one, tickets still count toward churn
    shadow: ChurnModel | None = None  # compared with `churn` on a sample, and never raises an alert

    @property
    def versions(self) -> dict[str, str]:
        roles = {"churn": self.churn, "complaint": self.complaint, "shadow": self.shadow}
        return {role: model.version for role, model in roles.items() if model}

    @classmethod
    def load(cls, folder: Path, settings: Settings) -> Self:
        """`folder` holds `churn` and perhaps `complaint`, or is itself a churn bundle."""
        churn = Bundle.load(churn_folder(folder))
        complaint = Bundle.load(folder / "complaint", "complaint") if (folder / "complaint").exists() else None
        return cls.of(churn, complaint, settings)

    @classmethod
    def of(cls, churn: Bundle, complaint: Bundle | None, settings: Settings) -> Self:
        model = ChurnModel(churn)
        causes = ComplaintModel(complaint, settings.cell_status, settings.timezone) if complaint else None
        return cls(model, Explainer(model), causes)
