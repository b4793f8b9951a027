"""Finds a sentence-embedding model in ONNX form, in a folder or on the model hub."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.text_embedding import ENCODER, NEEDS_EXTRA, TOKENIZER, Embedder

_ONNX_NAMES = ("onnx/model.onnx", "model.onnx")


class EmbeddingModel:
    """`source` is a folder, a `.onnx` file in such a folder, or a model's name on the Hugging Face hub."""

    def __init__(self, source: str) -> None:
        encoder, tokenizer = _local_files(Path(source)) if Path(source).exists() else _hub_files(source)
        self.files = {ENCODER: encoder.read_bytes(), TOKENIZER: tokenizer.read_bytes()}
        try:
            self._embedder = Embedder(self.files)
            self._known = {"": self._embedder.embed("")}
        except ChurnwatchError:
            raise
        except Exception as error:  # onnxruntime and tokenizers share no narrower class
            raise ChurnwatchError(
                f"{source} does not work as a sentence-embedding model: {error!r}. It must be one ONNX file that takes "
                "input_ids, and perhaps attention_mask and token_type_ids, and gives token vectors first."
            ) from None

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float64]:
        new = list(set(texts).difference(self._known))
        with ThreadPoolExecutor(int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)) as pool:
            vectors = pool.map(self._embedder.embed, new)
            shown = tqdm(vectors, "Embedding", len(new), leave=False, unit=" texts", disable=None, delay=1)
            self._known.update(zip(new, shown, strict=True))
        return np.array([self._known[text] for text in texts], np.float64)


def _local_files(source: Path) -> tuple[Path, Path]:
    encoders = [source / name for name in _ONNX_NAMES] if source.is_dir() else [source]
    encoder = next(filter(Path.is_file, encoders), None)
    if encoder is None:
        raise ChurnwatchError(
            f"{source} has neither {' nor '.join(_ONNX_NAMES)}. docs/complaints.md shows how to export."
        )
    for folder in (encoder.parent, encoder.parent.parent):
        if (folder / TOKENIZER).is_file():
            return encoder, folder / TOKENIZER
    raise ChurnwatchError(f"There is no {TOKENIZER} beside {encoder} or in the folder above it.")


def _hub_files(name: str) -> tuple[Path, Path]:
    try:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError
    except ImportError:
        raise ChurnwatchError(NEEDS_EXTRA) from None
    try:
        return Path(hf_hub_download(name, _ONNX_NAMES[0])), Path(hf_hub_download(name, TOKENIZER))
    except (OSError, ValueError, EntryNotFoundError) as error:
        raise ChurnwatchError(
            f"`{name}` is not a folder, and the model hub did not give {_ONNX_NAMES[0]} and {TOKENIZER} for that name "
            f"({type(error).__name__}). Check the name and the network, or give a folder that holds both files."
        ) from None
