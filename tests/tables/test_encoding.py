import doctest

import msgspec
import numpy as np
import pandas as pd
import pytest
from churn_samples import customers
from hypothesis import given, settings
from hypothesis import strategies as st

from churnwatch.features import table_encoding
from churnwatch.features.table_encoding import TableEncoding
from churnwatch.training import metrics, report

NAN = np.nan
ENCODING = TableEncoding.fit(customers().assign(Joined="2020-01-01"))


@pytest.mark.parametrize("module", [table_encoding, metrics, report])
def test_docstring_examples(module):
    assert doctest.testmod(module).failed == 0


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1.5", " ", "N/A", "-2"], [1.5, NAN, NAN, -2]),
        (["Yes", "no", None, "TRUE"], [1, 0, NAN, 1]),
        ([True, None, False], [1, NAN, 0]),
        ([1.0, np.inf, 1e300], [1, NAN, NAN]),
        (["1970-01-11", "1970-02-01T10:00:00Z", None], [10, 31, NAN]),
        (pd.to_datetime(["1970-01-11", None]), [10, NAN]),
        ([*map(str, range(30)), "three"], [*range(30), NAN]),
    ],
)
def test_one_column_of_numbers(values, expected):
    frame = pd.DataFrame({"column": values})
    np.testing.assert_array_equal(TableEncoding.fit(frame).transform(frame)[:, 0], expected)


def test_none_is_a_category_and_a_blank_is_missing():
    frame = pd.DataFrame({"internet": ["None", "None", "DSL", ""]})
    np.testing.assert_array_equal(TableEncoding.fit(frame).transform(frame), [[1, 0], [1, 0], [0, 1], [NAN, NAN]])


def test_a_word_among_a_few_numbers_is_a_category():
    assert TableEncoding.fit(pd.DataFrame({"lines": ["1"] * 95 + ["2+"] * 5})).names == ["lines=1", "lines=2+"]


def test_spellings_of_a_category():
    encoding = TableEncoding.fit(pd.DataFrame({"plan": ["Gold", " GOLD", "Ｇｏｌｄ", "Gold.", 5, "5.0"]}))
    assert encoding.names == ["plan=gold", "plan=5"]


def test_many_levels_also_get_a_rank():
    encoding = TableEncoding.fit(pd.DataFrame({"town": np.repeat([f"t{n}" for n in range(30)], range(40, 10, -1))}))
    assert encoding.names[-2:] == ["town=t19", "town (rank)"]
    ranks = encoding.transform(pd.DataFrame({"town": ["t0", "t29", "new", None]}))[:, -1]
    np.testing.assert_array_equal(ranks, [0, 29, 30, NAN])


def test_no_columns_and_no_rows():
    assert TableEncoding.fit(pd.DataFrame()).transform(pd.DataFrame(index=range(3))).shape == (3, 0)
    assert ENCODING.transform(customers()[:0]).shape == (0, len(ENCODING.names))


def test_survives_the_manifest():
    assert msgspec.json.decode(msgspec.json.encode(ENCODING), type=TableEncoding) == ENCODING


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12) | st.just("monthly")


@settings(max_examples=60, deadline=None)
@given(st.lists(st.dictionaries(st.sampled_from(["Contract", "tenure", "Joined", "other"]), VALUES), max_size=4))
def test_any_profile_is_encoded_the_same_in_any_batch(profiles):
    together = ENCODING.transform(pd.DataFrame(profiles))
    assert not np.isinf(together).any()
    for row, profile in zip(together, profiles, strict=True):
        np.testing.assert_array_equal(ENCODING.transform(pd.DataFrame([profile]))[0], row)
