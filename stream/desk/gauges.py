"""The desk's Prometheus metrics. They cover all partitions, so every worker reports the same values."""

from collections.abc import Mapping

from prometheus_client import Gauge

from churnwatch.stream.desk.figures import Figures, Interval

MODEL = Gauge("churnwatch_model", "1 for each model that this worker has in service", ["role", "version"])
DRIFT = Gauge("churnwatch_drift", "Population stability index of the last week against training", ["feature"])
PRECISION = Gauge("churnwatch_live_precision", "The share of alerted subscribers who churned", ["estimate"])
CALIBRATION = Gauge("churnwatch_live_churners", "In the sample that nobody contacted", ["count"])
EFFECT = Gauge("churnwatch_churn_difference", "Churn of the alerted less that of the control group", ["estimate"])


def show(versions: Mapping[str, str], figures: Figures) -> None:
    """What is not known yet has no series."""
    bands = figures.calibration
    churners = {
        "observed": sum(band.churn.value * band.people for band in bands),
        "predicted": sum(band.predicted * band.people for band in bands),
    }
    series: dict[Gauge, dict[tuple[str, ...], float]] = {
        MODEL: dict.fromkeys(versions.items(), 1),
        DRIFT: {(drift.feature,): drift.index for drift in figures.drift},
        PRECISION: _estimates(figures.precision.churn if figures.precision else None),
        CALIBRATION: {(name,): count for name, count in churners.items() if bands},
        EFFECT: _estimates(figures.effect.difference if figures.effect else None),
    }
    for gauge, values in series.items():
        gauge.clear()
        for labels, value in values.items():
            gauge.labels(*labels).set(value)


def _estimates(interval: Interval | None) -> dict[tuple[str, ...], float]:
    return {(name,): getattr(interval, name) for name in Interval.__struct_fields__} if interval else {}
