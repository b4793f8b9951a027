"""Trains the complaint model: labelled tickets in, a checked bundle out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from churnwatch.features.bundle import Bundle
from churnwatch.features.complaint_graph import ComplaintInputs, ComplaintServing, choose_causes
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.training.complaint_auto import NgramBlend
from churnwatch.training.complaint_calibration import fit_emphasis, fit_review_threshold
from churnwatch.training.complaint_data import LabelledTickets
from churnwatch.training.complaint_embeddings import EmbeddingModel
from churnwatch.training.complaint_export import checked_bundle
from churnwatch.training.complaint_folds import MIN_GROUPS, classes_with_few_groups
from churnwatch.training.complaint_quality import measure
from churnwatch.training.complaint_report import write_complaint_report
from churnwatch.training.complaint_sources import read_tickets
from churnwatch.training.complaint_subspace import SelectedTermsEnsemble
from churnwatch.training.leaderboard import Progress, show_progress

Method = NgramBlend | SelectedTermsEnsemble


def train_complaint(
    path: str | Path,
    out: str | Path,
    settings: Settings | None = None,
    *,
    text: str | Sequence[str] = "text",
    label: str = "cause",
    method: str = "auto",
    parameters: Mapping[str, Any] | None = None,
    embeddings: str | None = None,
    review_accuracy: float | None = None,
    progress: Progress = show_progress,
) -> Bundle:
    """Learn from a file of tickets or a history folder, and write the bundle and its report to `out`."""
    settings = settings or Settings()
    columns = (text,) if isinstance(text, str) else tuple(text)
    notes: list[str] = []

    def note(message: str) -> None:
        notes.append(message)
        progress(message)

    tickets = read_tickets(Path(path), settings, columns, label, note)
    model = make_model(method, parameters or {}, embeddings)
    tickets = tickets.at_most(model.max_tickets, note)
    for cause in classes_with_few_groups(tickets.labels, tickets.groups):
        note(
            f"`{tickets.causes[cause]}` has under {MIN_GROUPS} different texts, so it was tested on copies of texts "
            "that the model had seen. Its figures and confidence are too high for new wording."
        )
    bundle = fit_bundle(model, tickets, columns, review_accuracy, notes, progress)
    bundle.save(Path(out))
    write_complaint_report(bundle, model, tickets, Path(out))
    return bundle


def make_model(method: str, parameters: Mapping[str, Any], embeddings: str | None) -> Method:
    if method == NgramBlend.method:
        if parameters:
            raise ChurnwatchError("--parameter is for --method subspace-er. `auto` has none.")
        return NgramBlend(EmbeddingModel(embeddings) if embeddings else None)
    if method != SelectedTermsEnsemble.method:
        raise ChurnwatchError(f"There is no complaint method `{method}`. Choose auto or subspace-er.")
    if embeddings:
        raise ChurnwatchError("--embeddings is for --method auto. `subspace-er` reads selected terms and flags.")
    return SelectedTermsEnsemble(**parameters)


def fit_serving(
    model: Method,
    tickets: LabelledTickets,
    review_accuracy: float | None,
    progress: Progress,
) -> ComplaintServing:
    """Fit the model, and then the rules that turn its probabilities into verdicts."""
    # The matrices are small, and threads that wait for each other on a busy machine cost more than they save.
    with threadpool_limits(1):
        model.fit(tickets, progress)
    emphasis = fit_emphasis(model.out_of_fold, tickets.labels)
    chosen, confidence = choose_causes(model.out_of_fold, emphasis)
    threshold = fit_review_threshold(confidence, chosen == tickets.labels, review_accuracy)
    return ComplaintServing(causes=tickets.causes, emphasis=emphasis, review_below=threshold)


def fit_bundle(
    model: Method,
    tickets: LabelledTickets,
    text_columns: tuple[str, ...] = ("text",),
    review_accuracy: float | None = None,
    notes: Sequence[str] = (),
    progress: Progress = show_progress,
) -> Bundle:
    serving = fit_serving(model, tickets, review_accuracy, progress)
    inputs = ComplaintInputs(text_columns=text_columns, embeddings=bool(model.files))
    quality = measure(tickets, model.out_of_fold, model.candidates, serving, list(notes))
    return checked_bundle(model, model.method, tickets.texts, inputs=inputs, serving=serving, training=quality)
