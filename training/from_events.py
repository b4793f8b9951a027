"""From a history of events to a churn bundle and its report.

One model is fitted on part of the rows and tested on the rest. The bundle is then fitted the same way on all of them,
because the test leaves out most of a short history, and always its newest part.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.bundle import MODEL, Bundle
from churnwatch.features.catalog import feature_names
from churnwatch.features.event_model import EventInputs, EventServing, Histogram, Matrix
from churnwatch.features.files import History
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec, date_of
from churnwatch.stream.policy import Curve
from churnwatch.training.event_report import Assessment, assess, report_sections, summary_text
from churnwatch.training.event_split import split_rows
from churnwatch.training.fit import TIME_BUDGET_S, FittedChurn, fit_churn
from churnwatch.training.labels import Mask
from churnwatch.training.rehearsal import Model, rehearse
from churnwatch.training.report import write_report
from churnwatch.training.rows import EventSource, labelled_rows

_MAX_CELLS = 50_000_000  # rows times columns, for wide profiles
_TEST_TIME_SHARE = 0.35  # of the time budget


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    fitted: FittedChurn
    assessment: Assessment


def train_from_events(source: str | Path | EventSource, out: Path, settings: Settings, **options: Any) -> str:
    """Write the bundle and its report to `out`, and return a summary. `options` are those of `train`."""
    history = History(source, settings) if isinstance(source, str | Path) else source
    trained = train(history, settings, **options)
    trained.bundle.save(out)
    manifest = trained.bundle.manifest
    subtitle = f"Version {manifest.version}, trained on events on {manifest.created:%Y-%m-%d}"
    report = write_report(out, "Churn model", subtitle, report_sections(trained.assessment, trained.fitted))
    summary = summary_text(trained.assessment, trained.fitted)
    return f"{summary}\n\nWrote the bundle {out} (version {manifest.version}) and its report, {report}."


def train(
    history: EventSource,
    settings: Settings,
    *,
    method: str = "auto",
    time_budget_s: float | None = None,
    scoring_budget_us: float | None = None,
    seed: int = 0,
) -> Trained:
    spec = FeatureSpec.for_history(settings, history.topics)
    _say(f"Building rows from {history.count:,} events")
    rows, labels, outcomes = labelled_rows(history, spec, settings, seed)
    inputs = EventInputs(spec=spec, features=feature_names(spec.windows), attributes=rows.fit_attributes())
    names = inputs.features + [f"profile.{name}" for name in inputs.attributes.names]
    rows, labels = rows[: _MAX_CELLS // len(names)], labels[: _MAX_CELLS // len(names)]
    split = split_rows(rows, labels, outcomes, spec, seed)
    matrix = rows.inputs(inputs.attributes)

    def fit(part: Mask | slice, time_share: float, title: str) -> Model:
        fitted = fit_churn(
            matrix[part],
            labels[part],
            names,
            method=method,
            groups=rows.person[part],
            times=rows.day[part],
            time_budget_s=time_share * (time_budget_s or TIME_BUDGET_S),
            scoring_budget_us=scoring_budget_us,
            seed=seed,
            progress=lambda message: _say(f"{title}: {message}"),
        )
        return Model(fitted, fitted.predict(matrix))

    tested = fit(split.train, _TEST_TIME_SHARE, "Model to test")
    final = fit(slice(None), 1 - _TEST_TIME_SHARE, "Final model")
    _say("Fitting thresholds to the alert budget")
    curve, verdict = rehearse(history, inputs, settings, outcomes, split, tested=tested, final=final)
    assessment = assess(rows, labels, tested.sample_scores, outcomes, split, verdict)
    training = {
        "definition": outcomes.definition,
        "by_inactivity": outcomes.by_inactivity,
        "period": {"first_day": date_of(assessment.days[0]), "last_day": date_of(outcomes.last_day)},
        "events": history.count,
        "seed": seed,
        **assessment.record(),
        "leaderboard": final.fitted.leaderboard,
        "importances": final.fitted.importances,
        "scoring_us": final.fitted.scoring_us,
    }
    serving = _serving(matrix, inputs.features, final.sample_scores, curve, settings)
    files = {MODEL: final.fitted.onnx}
    bundle = Bundle.create(
        "churn-events", final.fitted.method, files, inputs=inputs, serving=serving, training=training
    )
    return Trained(bundle, final.fitted, assessment)


def _serving(
    matrix: Matrix, features: list[str], scores: NDArray[np.float32], curve: Curve, settings: Settings
) -> EventServing:
    columns = np.ascontiguousarray(matrix[:100_000].T)  # the rows are in random order
    return EventServing(
        horizon_days=settings.horizon_days,
        thresholds=list(curve),
        usual=[None if np.isnan(column).mean() > 0.5 else float(np.nanmedian(column)) for column in columns],
        histograms={name: Histogram.of(column) for name, column in zip(features, columns, strict=False)},
        score_histogram=Histogram.of(scores),
    )


def _say(message: str) -> None:
    print(message, file=sys.stderr)
