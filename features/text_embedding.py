"""Sentence embeddings from a transformer in ONNX form: the mean of its token vectors, at unit length."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.bundle import open_graph
from churnwatch.features.errors import ChurnwatchError

ENCODER = "embedding.onnx"
TOKENIZER = "tokenizer.json"
NEEDS_EXTRA = "Sentence embeddings need an extra: pip install 'churnwatch[embeddings]'."
_MAX_TOKENS = 128
_MAX_CHARACTERS = 2_000  # more than the tokens can hold


class Embedder:
    def __init__(self, files: Mapping[str, bytes], threads: int = 1) -> None:
        try:
            from tokenizers import Tokenizer, Truncation
        except ImportError:
            raise ChurnwatchError(NEEDS_EXTRA) from None
        tokenizer = Tokenizer.from_str(files[TOKENIZER].decode())
        tokenizer.padding, tokenizer.truncation = None, Truncation(_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        self._session = open_graph(files[ENCODER], threads)
        self._input_names = [given.name for given in self._session.get_inputs()]
        self._output_name = self._session.get_outputs()[0].name

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        vectors = {text: self.embed(text) for text in set(texts)}
        return np.stack([vectors[text] for text in texts])

    def embed(self, text: str) -> NDArray[np.float32]:
        """One text a run: padding wastes time, and a quantised model scales its numbers by the whole batch."""
        ids = np.array([self._tokenizer.encode(text[:_MAX_CHARACTERS]).ids or [0]], np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run([self._output_name], {name: known[name] for name in self._input_names})[0]
        vector = output.reshape(-1, output.shape[-1]).mean(axis=0, dtype=np.float32)
        return vector / max(float(np.linalg.norm(vector)), 1e-12)
