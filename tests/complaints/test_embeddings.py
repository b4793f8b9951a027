import shutil

import huggingface_hub
import numpy as np
import pytest
from complaint_tickets import PHRASES, ticket, ticket_table, train
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

from churnwatch.features.bundle import Bundle
from churnwatch.features.errors import ChurnwatchError
from churnwatch.stream.complaint_model import ComplaintModel
from churnwatch.training.complaint_embeddings import EmbeddingModel

GERMAN = {"billing": "Rechnung", "network": "Empfang", "handset": "Akku"}


@pytest.fixture
def encoder(tmp_path):
    """A tiny model in the hub's layout, in which a German word lies beside the English ones of its cause."""
    topics = {"[UNK]": 3}
    for number, (cause, phrases) in enumerate(PHRASES.items()):
        topics |= dict.fromkeys([GERMAN[cause], *" ".join(phrases).split()], number)
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(topics)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    graph = helper.make_graph(
        [helper.make_node("Gather", ["vectors", "input_ids"], ["last_hidden_state"])],
        "encoder",
        [helper.make_tensor_value_info(name, TensorProto.INT64, [1, "n"]) for name in ("input_ids", "attention_mask")],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, [1, "n", 4])],
        [numpy_helper.from_array(np.diag(np.float32([1, 1, 1, 0.1]))[list(topics.values())], "vectors")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    (tmp_path / "encoder/onnx").mkdir(parents=True)
    (tmp_path / "encoder/onnx/model.onnx").write_bytes(model.SerializeToString())
    tokenizer.save(str(tmp_path / "encoder/tokenizer.json"))
    return tmp_path / "encoder"


def test_the_bundle_carries_its_encoder_and_reads_words_it_never_saw(encoder, tmp_path):
    train(ticket_table()[["text", "cause"]], tmp_path, embeddings=str(encoder))
    shutil.rmtree(encoder)
    model = ComplaintModel(Bundle.load(tmp_path / "model"))
    tickets = list(map(ticket, GERMAN.values()))
    verdicts = model.classify(tickets)
    assert [verdict.cause for verdict in verdicts] == list(GERMAN)
    assert verdicts == [model.classify([one])[0] for one in tickets]


def test_a_name_is_fetched_from_the_hub(encoder, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file: {"a/b": encoder}[name] / file)
    assert EmbeddingModel("a/b").files == EmbeddingModel(str(encoder / "onnx/model.onnx")).files


def test_a_name_that_the_hub_lacks(monkeypatch):
    def refuse(name, file):
        raise huggingface_hub.errors.LocalEntryNotFoundError(file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(ChurnwatchError, match="`a/b` is not a folder, and the model hub did not give"):
        EmbeddingModel("a/b")


def test_a_damaged_or_incomplete_folder(encoder):
    (encoder / "onnx/model.onnx").write_text("a Git LFS pointer")
    with pytest.raises(ChurnwatchError, match="does not work as a sentence-embedding model"):
        EmbeddingModel(str(encoder))
    (encoder / "tokenizer.json").unlink()
    with pytest.raises(ChurnwatchError, match="no tokenizer"):
        EmbeddingModel(str(encoder))
    (encoder / "onnx/model.onnx").unlink()
    with pytest.raises(ChurnwatchError, match="has neither"):
        EmbeddingModel(str(encoder))
