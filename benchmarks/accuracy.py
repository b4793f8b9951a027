"""How well models trained on events predict churn.

python -m benchmarks.accuracy simulated
python -m benchmarks.accuracy cdnow FILE
"""

import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from churnwatch.features.events import subscriber_keys
from churnwatch.features.files import History
from churnwatch.features.history_fold import HistoryFold, feature_rows
from churnwatch.features.moments import Moments
from churnwatch.features.settings import Settings
from churnwatch.features.spec import to_ms
from churnwatch.stream.churn_model import ChurnModel
from churnwatch.training.backtest import Backtest, BacktestResult
from churnwatch.training.backtest_report import backtest_text
from churnwatch.training.fit import fit_churn
from churnwatch.training.from_events import train
from churnwatch.training.metrics import evaluate
from churnwatch.training.rows import Rows, labelled_rows
from churnwatch.training.simulator import Scenario, Truth, simulate

CDNOW_DAYS = 90
CDNOW_SETTINGS = Settings(windows=(7, 30, 90, 180), horizon_days=1, inactive_days=90, max_silent_days=90)
CDNOW_TEST = pd.Timestamp("1998-01-01", tz="UTC")


@click.group(context_settings={"show_default": True})
def main() -> None:
    """Measure models trained on events."""


def best_reachable(rows: Rows, truth: Truth) -> np.ndarray:
    ids = truth.subscriber_ids[pd.Index(subscriber_keys(truth.subscriber_ids)).get_indexer(pd.Index(rows.person))]
    return truth.probability(ids, rows.standing_for - truth.scenario.first_day)


def backtest(history: History, model: ChurnModel, settings: Settings) -> BacktestResult:
    fold, test = HistoryFold(model.inputs.spec, settings), Backtest({"model": model}, model.inputs.spec, settings)

    def observe(partition: int, moments: Moments) -> None:
        test.observe(partition, moments, model.score(moments))

    for events in history.events():
        test.note(events)
        fold.feed(events, observe)
    return test.finish(fold.folds)


@main.command()
@click.option("--subscribers", default=10_000)
@click.option("--days", default=240)
@click.option("--seed", default=1, help="Of the training history. The unseen one has the next.")
@click.option("--method", default="auto")
def simulated(subscribers: int, days: int, seed: int, method: str) -> None:
    """Against the best reachable AUC, and alerts on an unseen history."""

    def compare(title: str, rows: Rows, truth: Truth, labels: np.ndarray, scores: np.ndarray, weights: object) -> None:
        candidates = (scores, best_reachable(rows, truth), rows.silent_days)
        model, best, recency = (roc_auc_score(labels, one, sample_weight=weights) for one in candidates)
        click.echo(
            f"{title}: AUC {model:.3f}, best reachable {best:.3f}, gap {best - model:.3f}, recency {recency:.3f}"
        )

    settings, scenario = Settings(), Scenario(subscribers, days, seed)
    with tempfile.TemporaryDirectory() as folder:
        truth = simulate(scenario, Path(folder), "parquet")
        trained = train(History(folder, settings), settings, method=method)
        test, model = trained.assessment, ChurnModel(trained.bundle)
        compare("Training's own test", test.rows, truth, test.labels, test.scores, test.weights)

        later = pd.Timestamp(scenario.start) + pd.Timedelta(days=days)
        truth = simulate(Scenario(subscribers, days, seed + 1, start=later.date()), Path(folder), "parquet")
        unseen = History(folder, settings)
        rows, labels, _ = labelled_rows(unseen, model.inputs.spec, settings)
        compare("Unseen history", rows, truth, labels, model.predict(rows.inputs(model.inputs.attributes)), None)
        click.echo(backtest_text(backtest(unseen, model, settings)))


@main.command()
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--method", default="auto")
def cdnow(path: Path, method: str) -> None:
    """Real purchases, read as recharges. Of those who bought in the last 90 days of 1997, who didn't in the next 90?"""
    purchases = pd.read_csv(path, sep=r"\s+", dtype=str, header=0, names=["subscriber_id", "time", "discs", "amount"])
    purchases = purchases.assign(
        time=pd.to_datetime(purchases["time"], utc=True), amount=purchases["amount"].map(float)
    )
    tested = _customers_at(purchases, CDNOW_TEST)
    earlier = pd.concat(_customers_at(purchases, at) for at in pd.date_range("1997-07", "1997-10", freq="MS", tz="UTC"))
    logistic = LogisticRegression().fit(earlier.drop(columns="churned"), earlier["churned"])
    scores = {"logistic regression": logistic.decision_function(tested.drop(columns="churned"))}
    inputs = earlier.columns.drop("churned")
    on_table = fit_churn(
        earlier[inputs].to_numpy("f4"),
        earlier["churned"].to_numpy(),
        list(inputs),
        method=method,
        groups=earlier.index.factorize()[0],
    )
    scores["churnwatch, same table"] = on_table.predict(tested[inputs].to_numpy("f4"))

    events = purchases[purchases["time"] < CDNOW_TEST].assign(
        kind="recharge", event_id=lambda rows: rows.index.map(str)
    )
    with tempfile.TemporaryDirectory() as folder:
        events.to_json(Path(folder, "accounts.jsonl"), orient="records", lines=True, date_format="iso")
        history = History(folder, CDNOW_SETTINGS)
        model = ChurnModel(train(history, CDNOW_SETTINGS, method=method).bundle)
        rows = feature_rows(history, CDNOW_SETTINGS, to_ms(CDNOW_TEST))
    served = model.score_table(pd.DataFrame.from_dict(rows, orient="index").loc[tested.index])
    scores |= {"recency only": tested["recency"], "churnwatch, events": served}
    click.echo(f"{len(tested):,} customers, of whom {tested['churned'].sum():,} churned")
    for name, score in scores.items():
        click.echo(f"AUC, {name:<24}{evaluate(tested['churned'], score).auc}")


def _customers_at(purchases: pd.DataFrame, at: pd.Timestamp) -> pd.DataFrame:
    """The baseline's inputs and the outcome, worked out without churnwatch."""
    purchases = purchases.assign(ago=(at - purchases["time"]).dt.days)
    past = purchases[purchases["ago"] > 0].groupby("subscriber_id")
    customers = past.agg(recency=("ago", "min"), count=("ago", "size"), spend=("amount", "sum"), age=("ago", "max"))
    customers = customers[customers["recency"] <= CDNOW_DAYS].apply(np.log1p)
    returned = purchases[purchases["ago"].between(1 - CDNOW_DAYS, 0)]["subscriber_id"]
    return customers.assign(churned=~customers.index.isin(returned))


if __name__ == "__main__":
    main()
