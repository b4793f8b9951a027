import numpy as np
import pandas as pd
import pytest
from churn_samples import customers

from churnwatch.features.errors import ChurnwatchError
from churnwatch.training.table_columns import ColumnChoices, read_labels
from churnwatch.training.table_rows import table_rows

FEATURES = ["Contract", "tenure", "Charges", "Paperless"]
CHURNED = customers()["Churn"] == "Yes"
SHUFFLED = np.random.default_rng(0).permutation(600)


def prepared(frame, **choices):
    table = table_rows(frame, ColumnChoices("Churn", **choices))
    return table, [column.name for column in table.encoding.columns]


@pytest.mark.parametrize(
    "pair",
    [
        ("Yes", "No"),
        (1, 0),
        (1.0, -1.0),
        (True, False),
        ("True.", "False."),
        (" y", "N "),
        ("Churned", "Stayed"),
        "是否",
    ],
)
def test_label_spellings(pair):
    np.testing.assert_array_equal(read_labels(pd.Series([*pair, None]), ()), [1, 0, np.nan])


@pytest.mark.parametrize("values", [[1, 2], ["Churned", "Stayed", "Joined"], ["A", "B"], [-1, 0], [-1, 0, 1]])
def test_unclear_labels_need_a_churn_value(values):
    with pytest.raises(ChurnwatchError, match="--churn-value"):
        read_labels(pd.Series(values), ())
    assert read_labels(pd.Series(values), [str(values[0])]).tolist() == [1] + [0] * (len(values) - 1)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("email", [f"user{number}@example.com" for number in range(600)]),
        ("msisdn", 447700900000.0 + SHUFFLED * 977),
        ("Unnamed: 0", np.arange(600)),
        ("serial", SHUFFLED),
        ("ContractId", SHUFFLED * 977),
    ],
)
def test_ids_are_named_and_left_out(name, values):
    table, used = prepared(customers().assign(**{name: values}))
    assert used == FEATURES
    assert f"'customerID', {name!r}" in table.notes[0]


@pytest.mark.parametrize(
    ("name", "values"),
    [("bytes", SHUFFLED**3), ("amount_paid", SHUFFLED**3), ("plan_id", SHUFFLED % 5), ("phone", SHUFFLED % 2)],
)
def test_features_that_resemble_ids_stay(name, values):
    assert prepared(customers().assign(**{name: values}))[1] == [*FEATURES, name]


@pytest.mark.parametrize(
    "values",
    [CHURNED * 1.0, np.where(CHURNED, "Price", None), np.where(CHURNED, "2024-03-01", None), CHURNED + SHUFFLED / 700],
)
def test_a_give_away_is_reported_and_left_out_unless_kept(values):
    frame = customers().assign(Leak=values)
    table, used = prepared(frame)
    assert used == FEATURES
    assert "'Leak' gives the label away" in table.cautions[0]
    assert prepared(frame, keep=["leak"])[1] == [*FEATURES, "Leak"]


def test_a_near_give_away_is_reported():
    table, used = prepared(customers().assign(Score=CHURNED + SHUFFLED / 450))
    assert "Score" in used
    assert "'Score' may give the label away" in table.cautions[0]


def test_copies_and_a_subscribers_rows_share_a_group():
    frame = customers()
    copies = frame[:100].assign(customerID=lambda part: "x" + part["customerID"])
    next_month = frame[100:200].assign(tenure=lambda part: part["tenure"] + 1)
    groups = prepared(pd.concat([frame, copies, next_month], ignore_index=True))[0].sample.groups
    np.testing.assert_array_equal(groups[600:], groups[:200])
    assert len(set(groups)) > 580


def test_rows_that_repeat_by_chance_are_not_grouped():
    assert len(set(prepared(customers()[["Contract", "Paperless", "Churn"]])[0].sample.groups)) == 600


def test_rows_without_a_label_are_counted_and_left_out():
    frame = customers()
    frame.loc[:4, "Churn"] = None
    table, _ = prepared(frame)
    assert len(table.sample) == 595
    assert table.notes[0] == "Left out for a blank 'Churn': 5 rows."
