"""A complaint bundle at work: texts and flags to the probability of each cause."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from churnwatch.features.bundle import MODEL, Bundle, open_graph
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import TICKET_FLAGS
from churnwatch.features.text import TOKENISER, TermRows, Vocabulary
from churnwatch.features.text_embedding import Embedder

VOCABULARY = "vocabulary.bin"
_TEXTS_PER_PASS = 256  # with the longest texts, a pass needs under 300 MB
_TERMS_PER_RUN = 16_384  # keeps the gathered weights in the processor's cache


class ComplaintInputs(msgspec.Struct, kw_only=True):
    text_columns: tuple[str, ...] = ("text",)  # where a table held the text in training
    flags: tuple[str, ...] = TICKET_FLAGS
    tokeniser: int = TOKENISER
    embeddings: bool = False


class ComplaintServing(msgspec.Struct, kw_only=True):
    causes: tuple[str, ...]
    emphasis: tuple[float, ...]  # multiplies each probability when the cause is chosen, so rare causes get a chance
    review_below: float


class ComplaintGraph:
    """The graph takes padded `terms` and `weights`, `flags` (NaN where unknown) and perhaps `embedding`."""

    def __init__(self, bundle: Bundle) -> None:
        if bundle.manifest.task != "complaint":
            raise ChurnwatchError(f"This is a {bundle.manifest.task} model, and a complaint model is needed here.")
        self.inputs = msgspec.convert(bundle.manifest.inputs, ComplaintInputs)
        if (self.inputs.tokeniser, self.inputs.flags) != (TOKENISER, TICKET_FLAGS):
            raise ChurnwatchError("The complaint model reads tickets as another release did. Train it again.")
        self.serving = msgspec.convert(bundle.manifest.serving, ComplaintServing)
        self._vocabulary = Vocabulary.from_bytes(bundle.files[VOCABULARY])
        self._embedder = Embedder(bundle.files) if self.inputs.embeddings else None
        self._session = open_graph(bundle.files[MODEL])

    def probabilities(self, texts: Sequence[str], flags: NDArray[np.float32]) -> NDArray[np.float64]:
        result = np.empty((len(texts), len(self.serving.causes)))
        for first in range(0, len(texts), _TEXTS_PER_PASS):
            part = slice(first, first + _TEXTS_PER_PASS)
            dense = {"flags": flags[part]}
            if self._embedder:
                dense["embedding"] = self._embedder(texts[part])
            for rows, terms, weights in _padded(self._vocabulary.encode(texts[part])):
                feed = {name: values[rows] for name, values in dense.items()} | {"terms": terms, "weights": weights}
                result[first + rows] = self._session.run(["probabilities"], feed)[0]
        return result

    def verdicts(
        self, texts: Sequence[str], flags: NDArray[np.float32]
    ) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.bool_]]:
        """Each ticket's cause (as an index), its probability, and whether a person should look."""
        causes, confidence = choose_causes(self.probabilities(texts, flags), self.serving.emphasis)
        return causes, confidence, (confidence < self.serving.review_below) | lacks_evidence(texts, flags)


def choose_causes(
    probabilities: NDArray[np.float64], emphasis: Sequence[float]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    # Rounded, so that the last bit of a sum can't break a tie or cross the review threshold.
    causes = (probabilities * emphasis).round(9).argmax(axis=1)
    return causes, probabilities[np.arange(len(causes)), causes].round(4)


def lacks_evidence(texts: Sequence[str], flags: NDArray[np.float32]) -> NDArray[np.bool_]:
    """With no letter, no digit and no flag raised, the cause is a guess however common it is."""
    worded = np.fromiter((any(map(str.isalnum, text)) for text in texts), bool, len(texts))
    return ~worded & ~(flags == 1).any(axis=1)


def _padded(rows: TermRows) -> Iterator[tuple[NDArray[np.intp], NDArray[np.int32], NDArray[np.float32]]]:
    """Group rows by their own length, so that a long text neither slows its neighbours nor changes their sums."""
    lengths = np.diff(rows.starts)
    widths = 2 ** np.ceil(np.log2(np.maximum(lengths, 64))).astype(np.int64)
    for width in set(widths.tolist()):
        alike = np.flatnonzero(widths == width)
        step = max(1, _TERMS_PER_RUN // width)
        for first in range(0, len(alike), step):
            group = alike[first : first + step]
            yield group, *rows.padded(group, width)
