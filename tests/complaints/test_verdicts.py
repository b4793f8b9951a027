import subprocess
import sys

import msgspec
import numpy as np
import pandas as pd
import pytest
from complaint_tickets import VAGUE, ticket, ticket_table

from churnwatch.features.bundle import Bundle
from churnwatch.features.errors import ChurnwatchError
from churnwatch.stream.complaint_model import ComplaintModel
from churnwatch.training.complaint_export import AWKWARD_TEXTS


def causes(model, *tickets):
    return [verdict.cause for verdict in model.classify(tickets)]


def test_english_chinese_and_mixed_text(bundle):
    texts = ["CHARGED TWICE!", "没有信号", "ｂａｔｔｅｒｙ　ｄｒａｉｎｓ，屏幕坏了"]
    assert causes(ComplaintModel(bundle), *map(ticket, texts)) == ["billing", "network", "handset"]


def test_flags_settle_a_vague_text(bundle):
    model = ComplaintModel(bundle)
    flagged = [
        ticket(VAGUE, cell_fault=True),
        ticket(VAGUE, handset_mismatch=True, cell_fault=False),
        ticket(VAGUE, cell_fault=False, handset_mismatch=False),
    ]
    assert causes(model, *flagged) == ["network", "handset", "billing"]
    assert not model.classify(flagged)[1].needs_review


def test_without_its_flags_a_vague_text_needs_review(bundle):
    [verdict] = ComplaintModel(bundle).classify([ticket(f"hello please {VAGUE} today")])
    assert verdict.needs_review
    assert verdict.confidence < 0.6


def test_empty_text_gets_a_cause_and_needs_review(bundle):
    model = ComplaintModel(bundle)
    verdicts = model.classify([ticket(""), ticket(" ?! ", cell_fault=False, handset_mismatch=False)])
    assert all(verdict.needs_review and verdict.cause in model.causes for verdict in verdicts)
    assert model.classify([]) == []


def test_a_verdict_does_not_depend_on_its_batch(bundle):
    model = ComplaintModel(bundle)
    texts = [*ticket_table(600, seed=1).text, *AWKWARD_TEXTS]
    tickets = [ticket(text, cell_fault=[True, False, None][at % 3]) for at, text in enumerate(texts)]
    together = model.classify(tickets)
    assert together == [model.classify([one])[0] for one in tickets]
    assert together == model.classify(tickets[::-1])[::-1]


def test_a_table_is_scored_as_its_tickets_are(bundle):
    model = ComplaintModel(bundle)
    frame = pd.DataFrame({"Text": [VAGUE, None, 12.0, VAGUE], "Cell Fault": ["Yes", "n/a", 0, None]}, [9, 3, 5, 1])
    tickets = [ticket(VAGUE, cell_fault=True), ticket(""), ticket("12", cell_fault=False), ticket(VAGUE)]
    scored = model.score_table(frame)
    assert scored.to_dict("records") == msgspec.to_builtins(model.classify(tickets))
    assert list(scored.index) == [9, 3, 5, 1]
    assert list(model.score_table(frame[:0])) == ["cause", "confidence", "needs_review"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"body": ["x"]}, "reads `text`. The table's columns: body"),
        ({"text": ["x", "y"], "hotspot": ["no", "maybe"]}, "`hotspot` is 'maybe' in row 2"),
        ({"text": ["x"], "hotspot": [-1]}, "`hotspot` is '-1' in row 1"),
    ],
)
def test_a_table_that_cannot_be_scored(complaint_bundles, columns, message):
    with pytest.raises(ChurnwatchError, match=message):
        ComplaintModel(complaint_bundles["auto"]).score_table(pd.DataFrame(columns))


@pytest.mark.parametrize("hidden", [[], ["cell_fault"], ["cell_fault", "handset_mismatch"]])
def test_confidence_holds_whichever_flags_are_given(bundle, hidden):
    unseen = ticket_table(900, seed=2)
    scored = ComplaintModel(bundle).score_table(unseen.drop(columns=hidden))
    assert scored.confidence.mean() == pytest.approx(np.mean(scored.cause == unseen.cause), abs=0.08)


def test_a_bundle_of_another_tokeniser_is_refused(complaint_bundles):
    old = complaint_bundles["auto"]
    manifest = msgspec.structs.replace(old.manifest, inputs=old.manifest.inputs | {"tokeniser": 0})
    with pytest.raises(ChurnwatchError, match="Train it again"):
        ComplaintModel(Bundle(manifest, old.files))


def test_serving_needs_no_training_library(complaint_bundles, tmp_path):
    complaint_bundles["subspace-er"].save(tmp_path)
    script = """
import pathlib, sys
sys.modules.update(dict.fromkeys(["sklearn", "scipy", "onnx", "torch", "xgboost", "tokenizers"]))
import pandas
from churnwatch.features.bundle import Bundle
from churnwatch.stream.complaint_model import ComplaintModel
model = ComplaintModel(Bundle.load(pathlib.Path(sys.argv[1])))
print(model.score_table(pandas.DataFrame({"text": ["no signal here"]})).cause[0])
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "network\n"
