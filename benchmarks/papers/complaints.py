"""Complaint cause on public text: the default, and the comparison and ablation of Yang, Wang and Wang.

python -m benchmarks.papers.complaints auto DATA [--embeddings MODEL]
python -m benchmarks.papers.complaints paper DATA
python -m benchmarks.papers.complaints speed DATA BUNDLE

DATA holds text/uk-operator-tweets.csv.gz and text/waimai.csv.gz. Everything is fitted inside each training part.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import precision_recall_fscore_support
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from churnwatch.features.bundle import Bundle
from churnwatch.features.complaint_graph import choose_causes
from churnwatch.features.schema import MAX_TEXT_LENGTH, Ticket
from churnwatch.features.settings import Settings
from churnwatch.stream.complaint_model import ComplaintModel
from churnwatch.training.complaint import fit_serving
from churnwatch.training.complaint_auto import NgramBlend
from churnwatch.training.complaint_data import LabelledTickets
from churnwatch.training.complaint_embeddings import EmbeddingModel
from churnwatch.training.complaint_sources import read_tickets
from churnwatch.training.complaint_subspace import SelectedTerms
from churnwatch.training.leaderboard import show_progress
from churnwatch.training.methods.subspace_er import SubspaceER

DATA_SETS = {"tweets": ("uk-operator-tweets.csv.gz", "text", "subject"), "waimai": ("waimai.csv.gz", "review", "label")}
PAPER_TICKETS = 1_433
Predictions = Iterator[tuple[str, Any]]

data_folder = click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
data_sets = click.option("--on", "names", type=click.Choice(list(DATA_SETS)), multiple=True, default=list(DATA_SETS))


@click.group(context_settings={"show_default": True})
def main() -> None:
    """Measure complaint models."""


@main.command()
@data_folder
@data_sets
@click.option("--embeddings", metavar="MODEL")
def auto(data: Path, names: tuple[str, ...], embeddings: str | None) -> None:
    """The default beside scikit-learn's TF-IDF and linear SVM, 5-fold."""
    encoder = EmbeddingModel(embeddings) if embeddings else None
    for name in names:
        verdicts: list[Any] = []

        def predict(train: LabelledTickets, test: LabelledTickets, verdicts: list[Any] = verdicts) -> Predictions:
            model = NgramBlend(encoder)
            serving = fit_serving(model, train, None, lambda message: None)
            chosen, confidence = choose_causes(model.predict_proba(test.texts, test.flags), serving.emphasis)
            verdicts.append([confidence, chosen == test.labels, confidence < serving.review_below])
            yield "auto", chosen
            if not encoder:
                for weight in (None, "balanced"):
                    baseline = _tfidf_svm(weight).fit(train.texts, train.labels)
                    yield f"TF-IDF and linear SVM, class weight {weight}", baseline.predict(test.texts)

        compare(name, load(data, name), 5, predict)
        confidence, right, review = np.hstack(verdicts)
        tenths = np.array_split(np.argsort(confidence), 10)
        error = np.mean([abs(confidence[rows].mean() - right[rows].mean()) for rows in tenths])
        click.echo(
            f"{review.mean():.1%} need review, {right[review == 0].mean():.1%} of the others are right, "
            f"calibration error {error:.3f}\n"
        )


@main.command()
@data_folder
@data_sets
@click.option("--share", "shares", multiple=True, default=[0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.9], help="Beside 0.8.")
def paper(data: Path, names: tuple[str, ...], shares: tuple[float, ...]) -> None:
    """The paper's comparison. Waimai is cut to the paper's size and split 10-fold, as the paper's tickets were."""

    def predict(train: LabelledTickets, test: LabelledTickets) -> Predictions:
        features = SelectedTerms(train)
        seen, unseen = features.rows(train.texts, train.flags), features.rows(test.texts, test.flags)

        def fitted(**parameters: Any) -> SubspaceER:
            return SubspaceER(**parameters).fit(seen, train.labels, groups=train.groups)

        ensemble = fitted()
        beliefs = ensemble.beliefs(unseen)
        for fusion in ("er", "weighted", "majority"):
            yield f"SVM members, {fusion}", ensemble.combine(beliefs, fusion).argmax(axis=1)
        for member in ("tree", "neighbours"):
            yield f"{member} members, er", fitted(member=member).predict(unseen)
        baselines = {
            "bagging, 15 SVMs": BaggingClassifier(SVC(), 15, random_state=0),
            "AdaBoost, 50 trees of depth 3": AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), random_state=0),
            "one SVM": SVC(),
        }
        for title, baseline in baselines.items():
            yield title, baseline.fit(seen, train.labels).predict(unseen)
        for share in shares:
            yield f"SVM members, er, share {share}", fitted(share=share).predict(unseen)

    for name in names:
        tickets = load(data, name)
        if name == "waimai":
            compare(name, tickets[np.random.default_rng(0).permutation(len(tickets))[:PAPER_TICKETS]], 10, predict)
        else:
            compare(name, tickets, 5, predict)


@main.command()
@data_folder
@click.argument("bundle", type=click.Path(path_type=Path))
def speed(data: Path, bundle: Path) -> None:
    """CPU time a ticket in `ComplaintModel.classify`, on the tweets."""
    model, texts = ComplaintModel(Bundle.load(bundle)), load(data, "tweets").texts
    tickets = [
        Ticket(event_id="1", subscriber_id="1", time=datetime.now(UTC), text=text)
        for text in [" ".join(texts)[:MAX_TEXT_LENGTH], *texts]
    ]
    model.classify(tickets[:2])
    cases = {
        "batches of 1,000": [tickets[1:1001], tickets[1001:2001]],
        "one at a time": [[ticket] for ticket in tickets[1:301]],
        "20,000 characters": [tickets[:1]] * 20,
    }
    for name, batches in cases.items():
        began = time.process_time()
        count = sum(len(model.classify(batch)) for batch in batches)
        click.echo(f"{name}: {(time.process_time() - began) / count * 1e6:,.0f} microseconds")


def load(data: Path, name: str) -> LabelledTickets:
    file, text, label = DATA_SETS[name]
    return read_tickets(data / "text" / file, Settings(), [text], label, show_progress)


def compare(
    name: str, tickets: LabelledTickets, folds: int, predict: Callable[[LabelledTickets, LabelledTickets], Predictions]
) -> None:
    figures = defaultdict(list)
    for train, test in StratifiedKFold(folds, shuffle=True, random_state=0).split(tickets.labels, tickets.labels):
        labels = tickets.labels[test]
        for title, chosen in predict(tickets[train], tickets[test]):
            macro = precision_recall_fscore_support(labels, chosen, average="macro", zero_division=0)[:3]
            figures[title].append([np.mean(chosen == labels), *macro])
        show_progress(f"{name}: fold {len(figures[title])} of {folds}")
    click.echo(f"| {name}, {len(tickets):,} texts, {folds}-fold | accuracy | precision | recall | macro F1 |")
    click.echo("|---|---|---|---|---|")
    for title, values in figures.items():
        means, errors = np.mean(values, axis=0), np.std(values, axis=0, ddof=1) / np.sqrt(folds)
        cells = (f"{mean:.4f} ± {error:.3f}" for mean, error in zip(means, errors, strict=True))
        click.echo(f"| {title} | {' | '.join(cells)} |")
    click.echo()


def _tfidf_svm(class_weight: str | None) -> Any:
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2)
    return make_pipeline(make_union(words, characters), LinearSVC(C=0.5, class_weight=class_weight, random_state=0))


if __name__ == "__main__":
    main()
