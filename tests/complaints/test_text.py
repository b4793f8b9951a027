import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from churnwatch.features.schema import MAX_TEXT_LENGTH
from churnwatch.features.text import PIECE, Vocabulary, distinct_terms, normalise
from churnwatch.training.complaint_auto import term_matrix


def plain_words(text):
    words = re.findall(r"[a-z0-9]+|\S", text)
    joinable = [word for word in words if word.isalnum()]
    return words + list(zip(joinable, joinable[1:]))  # noqa: B905, RUF007


def plain_pieces(text):
    runs = [(f" {word} ", range(2, 6)) for word in re.findall(r"[a-z0-9]+", text)]
    runs += [(run, range(1, 4)) for run in re.findall(r"[\u4e00-\u9fff]+", text)]
    return [run[at : at + size] for run, sizes in runs for size in sizes for at in range(len(run) - size + 1)]


@settings(deadline=None, max_examples=60)
@given(st.lists(st.text("ab5 !信号没", max_size=20), min_size=1, max_size=5))
def test_weights_are_scikit_learns_tf_idf(some_texts):
    texts = [*some_texts, "ab 信号"] * 2
    vocabulary = Vocabulary.fit(texts)
    ours, pieces = term_matrix(vocabulary, texts).toarray(), vocabulary.hashes % 4 == PIECE
    for columns, analyser in ((~pieces, plain_words), (pieces, plain_pieces)):
        reference = TfidfVectorizer(analyzer=lambda text, f=analyser: list(map(repr, f(text))), sublinear_tf=True)
        theirs = reference.fit_transform(texts).toarray()
        assert np.array_equal((ours[:, columns] > 0).sum(axis=1), (theirs > 0).sum(axis=1))
        assert ours[:, columns] @ ours[:, columns].T == pytest.approx(theirs @ theirs.T, abs=1e-5)


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("Ｎｏ　５Ｇ，没信号！", "no 5g,没信号!"),
        ("5G信号", "5g 信号"),
        ("NO\r\n\tSignal\u200b", "no signal"),
        (unicodedata.normalize("NFD", "x" + "é" * 200), "x" + "é" * 200),
    ],
)
def test_other_forms_of_a_text_have_its_terms(written, plain):
    assert np.array_equal(distinct_terms(written), distinct_terms(plain))


@pytest.mark.parametrize("text", ["a", "信", "\ufdfa", "a ", "!", "\u0301\u0316", "\ud800"], ids=ascii)
def test_the_longest_text_is_bounded(text):
    longest = text * 3 * MAX_TEXT_LENGTH
    assert len(normalise(longest)) <= MAX_TEXT_LENGTH
    rows = Vocabulary.fit([longest, longest]).encode([longest, "", longest])
    assert rows.starts[1] == rows.starts[2] == rows.starts[3] / 2 > 0
    assert np.isfinite(rows.weights).all()


def test_unknown_words_dilute_known_ones():
    vocabulary = Vocabulary.from_bytes(Vocabulary.fit(["bill", "bill", "signal"]).to_bytes())
    alone, diluted = term_matrix(vocabulary, ["bill", "счёт за телефон bill"]).toarray()
    assert 0 < diluted.sum() < alone.sum() / 2


def test_curly_quotes_read_as_straight_ones():
    assert normalise("Can’t call “home”") == normalise('Can\'t call "home"')
