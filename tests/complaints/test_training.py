import random
import string

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from complaint_tickets import ticket, ticket_table, train
from hypothesis import given
from hypothesis import strategies as st

from churnwatch.cli import main
from churnwatch.features.errors import ChurnwatchError
from churnwatch.stream.complaint_model import ComplaintModel
from churnwatch.training.complaint_auto import NgramBlend
from churnwatch.training.complaint_calibration import fit_review_threshold
from churnwatch.training.complaint_folds import classes_with_few_groups, grouped_folds


def test_the_command_trains_reports_and_scores(tmp_path):
    frame = ticket_table().rename(columns={"text": "Body", "cause": "topic"}).assign(subject="Ticket")
    frame["topic"] = frame.topic.replace({"billing": "<b>账单</b>", "network": "007"})
    file, out = str(tmp_path / "export.csv"), str(tmp_path / "model")
    frame.to_csv(file, index=False, encoding="utf-8-sig")
    arguments = ["train", "complaint", file, "--text", "subject", "--text", "body", "--label", "topic", "--out", out]
    trained = CliRunner().invoke(main, arguments)
    assert trained.exit_code == 0, trained.output
    assert "blend with flags" in trained.stdout
    report = (tmp_path / "model" / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;账单" in report
    assert "<b>账单" not in report
    scored = CliRunner().invoke(main, ["score", out, file]).stdout.splitlines()
    assert [line.split(",")[0] for line in scored] == ["cause", *frame.topic]


def test_the_same_tickets_give_the_same_model(complaint_bundles, tmp_path):
    assert train(ticket_table(), tmp_path).manifest.version == complaint_bundles["auto"].manifest.version


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"cause": "billing"}, {}, "Every labelled ticket has the cause `billing`"),
        ({"cause": None}, {}, "None of the 240 tickets has a cause"),
        ({"cause": range(240)}, {}, "Too few tickets of each cause.*and 232 more"),
        ({"cause": ["a"] * 237 + ["b"] * 3}, {}, r"Too rare: `b` \(3\)"),
        ({"text": "", "cell_fault": None, "handset_mismatch": None}, {}, "any text or flag"),
        ({}, {"label": "topic"}, "no column `topic`. Name the right one with --label. Its columns: text, cause"),
        ({}, {"text": "body"}, "no column `body`. Name the right one with --text"),
        ({}, {"text": "cause"}, "both --text and --label"),
        ({}, {"parameters": {"share": 1}}, "is for --method subspace-er"),
        ({}, {"method": "subspace-er", "parameters": {"shares": 1}}, "no parameter `shares`"),
        ({}, {"method": "subspace-er", "parameters": {"share": 80}}, "`share` must be above 0 and at most 1"),
        ({}, {"method": "subspace-er", "embeddings": "x"}, "is for --method auto"),
    ],
)
def test_what_cannot_be_trained_is_named(tmp_path, change, options, message):
    with pytest.raises(ChurnwatchError, match=message):
        train(ticket_table().assign(**change), tmp_path, **options)
    assert not (tmp_path / "model").exists()


def test_rare_blank_and_misspelled_causes(tmp_path):
    frame = ticket_table()
    frame.loc[[0, 3, 6, 9, 12], "cause"] = ["Billing. ", "roaming", "roaming", None, "N/A"]
    manifest = train(frame, tmp_path).manifest
    assert manifest.serving["causes"] == ["billing", "handset", "network"]
    assert manifest.training["tickets"] == 236
    notes = " ".join(manifest.training["notes"])
    assert all(
        part in notes for part in ("`Billing.` is counted as `billing`", "2 tickets that have no", "`roaming` (2)")
    )


@pytest.mark.parametrize("method", ["auto", "subspace-er"])
def test_ten_tickets_of_two_texts(tmp_path, method):
    bundle = train(
        pd.DataFrame({"text": ["no signal", "wrong bill"] * 5, "cause": [0, 1] * 5}), tmp_path, method=method
    )
    assert [verdict.cause for verdict in ComplaintModel(bundle).classify([ticket("bill"), ticket("signal")])] == [
        "1",
        "0",
    ]
    assert "tested on copies" in bundle.manifest.training["notes"][0]


@pytest.mark.parametrize("method", ["auto", "subspace-er"])
def test_flags_alone_are_enough(tmp_path, method):
    bundle = train(ticket_table(60).assign(text=""), tmp_path, method=method)
    assert ComplaintModel(bundle).classify([ticket("", cell_fault=True, handset_mismatch=False)])[0].cause == "network"


@pytest.mark.parametrize("method", ["auto", "subspace-er"])
def test_repeated_texts_do_not_flatter_the_figures(tmp_path, method):
    draw = random.Random(0)
    noise = [("".join(draw.choices(string.ascii_lowercase, k=12)), "ab"[number % 2]) for number in range(50)]
    copies = [(f"{text.upper() if copy % 2 else text} #{copy}", cause) for text, cause in noise for copy in range(6)]
    quality = train(pd.DataFrame(copies, columns=["text", "cause"]), tmp_path, method=method).manifest.training
    assert quality["wordings"] == 50
    assert quality["accuracy"]["value"] < 0.7


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 40)), max_size=120), st.integers(2, 5))
def test_folds_keep_groups_whole_and_every_class_in_training(rows, count):
    labels, groups = np.array([*rows, *[(label, 0) for label in range(3)] * 2]).T
    folds = grouped_folds(labels, groups, count)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(labels)))
    grouped = ~np.isin(labels, classes_with_few_groups(labels, groups))
    for fit, test in folds:
        assert set(labels[fit]) == {0, 1, 2}
        assert not set(groups[fit[grouped[fit]]]) & set(groups[test[grouped[test]]])


def test_the_review_threshold():
    confidence = np.linspace(0.99, 0.6, 40).round(2)
    right = np.arange(40) < 27
    assert fit_review_threshold(confidence, right) == confidence[29]  # 27 of 30
    assert fit_review_threshold(confidence, right, 1) == confidence[26]
    assert fit_review_threshold(confidence, np.ones(40, bool)) == 0.6667
    hopeless = np.arange(40) % 2 == 1
    assert 0.45 <= np.mean(confidence < fit_review_threshold(confidence, hopeless)) <= 0.5
    assert fit_review_threshold(confidence, hopeless, 0.9) > 1


def test_a_graph_that_differs_is_never_written(tmp_path, monkeypatch):
    exact = NgramBlend.weights_of
    monkeypatch.setattr(NgramBlend, "weights_of", lambda self, reads: exact(self, reads) * 1.001)
    with pytest.raises(ChurnwatchError, match="No bundle was written"):
        train(ticket_table(), tmp_path)
    assert not (tmp_path / "model").exists()


def test_a_large_file_is_sampled_and_keeps_its_rare_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(NgramBlend, "max_tickets", 100)
    frame = ticket_table(1000)
    frame.loc[:5, "cause"] = "rare"
    quality = train(frame, tmp_path).manifest.training
    assert {each["cause"]: each["tickets"] for each in quality["by_cause"]}["rare"] == 6
    assert "Training on a random 105 of the 1,000 tickets" in quality["notes"][0]
