import io

import numpy as np
import pandas as pd
import pytest
from churn_samples import customers
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

from churnwatch.cli import main


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def train(folder, frame, *options):
    frame.to_csv(folder / "customers.csv", index=False)
    return run("train", "churn", folder / "customers.csv", "--out", folder / "model", "--method", "xgboost", *options)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    result = train(folder, customers(1500), "--label", "churn")
    assert "Left out as ids or free text: 'customerID'" in result.stdout
    return folder / "model"


@pytest.fixture
def score(bundle, tmp_path):
    def score(frame, **saving):
        frame.to_csv(tmp_path / "new.csv", index=False, **saving)
        return run("score", bundle, tmp_path / "new.csv")

    return score


def scores(result):
    return pd.read_csv(io.StringIO(result.stdout), dtype={"customerID": str})


def test_scores_new_customers_in_order_with_their_ids(score):
    new = customers(seed=1)
    scored = scores(score(new.drop(columns="Churn")))
    assert list(scored.columns) == ["customerID", "churn_probability"]
    assert scored["customerID"].tolist() == new["customerID"].tolist()
    assert roc_auc_score(new["Churn"] == "Yes", scored["churn_probability"]) > 0.78


def test_column_order_does_not_change_the_model(bundle, tmp_path):
    train(tmp_path, customers(1500).iloc[:, ::-1], "--label", "churn")
    assert (tmp_path / "model" / "model.onnx").read_bytes() == (bundle / "model.onnx").read_bytes()


def test_the_report_stands_alone(bundle):
    page = (bundle / "report.html").read_text()
    assert page.count("<svg") == 4
    assert "Contract=monthly" in page
    assert "http://" not in page and "src=" not in page


def test_column_order_case_and_number_style_do_not_matter(score):
    new = customers(50, seed=1)
    changed = new[new.columns[::-1]].assign(Contract=new["Contract"].str.upper(), Paperless=new["Paperless"] == "Yes")
    assert score(changed.rename(columns=str.upper), sep=";", decimal=",").stdout == score(new).stdout


def test_unseen_categories_and_blanks_are_scored(score):
    result = score(customers(20).assign(Contract="Family", Charges=np.nan))
    assert scores(result)["churn_probability"].between(0.001, 0.999).sum() == 20
    assert "20 of 20 values in 'Contract', such as 'Family'" in result.stderr


def test_an_id_that_looks_like_a_formula_stays_text(score):
    scored = scores(score(customers(3).assign(customerID=["=1+1", "+447700900123", "-cmd|x"])))
    assert scored["customerID"].tolist() == ["'=1+1", "+447700900123", "'-cmd|x"]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (customers().drop(columns="tenure"), "lacks columns that the model was trained on: 'tenure'"),
        (customers().assign(tenure="long"), "tenure"),
        (customers().assign(Paperless="perhaps"), "'perhaps', are not numbers"),
    ],
)
def test_a_table_that_does_not_fit_the_model_is_refused(score, frame, message):
    result = score(frame)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (customers(), ["--label", "Churned"], "no label column 'Churned'. Did you mean 'Churn'?"),
        (customers().assign(Churn="No"), ["--label", "Churn"], "one class only"),
        (customers(20), ["--label", "Churn"], "too few churners"),
        (customers()[["customerID", "Churn"]], ["--label", "Churn"], "no column to learn from"),
        (customers(), ["--label", "Churn", "--ignore", "nothing"], "no --ignore column 'nothing'"),
        (customers(), ["--label", "Churn", "--churn-value", "gone"], "never holds 'gone'"),
        (customers(), [], "--label"),
    ],
)
def test_training_says_why_it_cannot_and_writes_nothing(tmp_path, frame, options, message):
    result = train(tmp_path, frame, *options)
    assert result.exit_code
    assert message in result.stderr
    assert not (tmp_path / "model").exists()
