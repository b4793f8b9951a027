"""`read_table`, and the flags that every reading command shares."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from reading import bad_rows, pick, write

from churnwatch.cli import main
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files import read_table
from churnwatch.features.settings import Settings

CLEAN = """\
customerID,zip,plan,spend,calls,churn
17,01234,NA,1234.5,3,yes
18,99999,gold,,4,no
19,5,,0.5,5,no
20,5,a,2,6,no
"""
EXPECTED = pd.DataFrame(
    {
        "customerID": ["17", "18", "19", "20"],
        "zip": ["01234", "99999", "5", "5"],
        "plan": ["NA", "gold", None, "a"],
        "spend": [1234.5, np.nan, 0.5, 2],
        "calls": [3.0, 4, 5, 6],
        "churn": ["yes", "no", "no", "no"],
    }
)


def table(path, text=(), numbers=(), **files):
    return read_table(path, Settings(files=files), text, numbers)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeffCustomers, 2024\nOwner:,Sales\n\n" + CLEAN.replace(",,4", ", n/a ,4"),
        "Customers,,,,,\nWho,,,Use,,\n" + CLEAN + "Total,,,1237,18,\n",
        CLEAN.replace("churn\n", "churn\n,,,EUR,count,\n"),
        CLEAN.replace("churn\n", "churn\n,,,-,-,\n"),
        "Churn\n" + CLEAN,
        EXPECTED.to_csv(),
    ],
)
def test_saved_forms_give_the_clean_table(tmp_path, saved):
    pd.testing.assert_frame_equal(table(write(tmp_path, "t.csv", saved), text=["churn"]), EXPECTED)


def test_every_container_gives_the_same_table(tmp_path):
    EXPECTED.to_parquet(tmp_path / "t.parquet")
    EXPECTED.to_excel(tmp_path / "t.xlsx", index=False)
    EXPECTED.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    EXPECTED.to_csv(tmp_path / "t.tsv.gz", sep="\t", index=False)
    for path in tmp_path.iterdir():
        pd.testing.assert_frame_equal(table(path), EXPECTED)
    assert len(table(tmp_path)) == 16


def test_the_callers_names_and_types_win(tmp_path):
    frame = table(write(tmp_path, "t.csv", CLEAN.upper()), text=["Calls"], numbers=["zip"])
    assert frame["Calls"].tolist() == ["3", "4", "5", "6"]
    assert frame["zip"].tolist() == [1234, 99999, 5, 5]


def test_a_stray_cell_is_reported_and_its_row_keeps_its_place(tmp_path):
    path = write(tmp_path, "t.csv", "spend,lines\n1.5,1\nabout 2,2\n#DIV/0!,5+\n4,5+\n5,1\n")
    frame = table(path, bad_rows=str(tmp_path / "out"))
    np.testing.assert_array_equal(frame["spend"], [1.5, np.nan, np.nan, 4, 5])
    assert frame["lines"].tolist() == ["1", "2", "5+", "5+", "1"]
    assert pick(bad_rows(tmp_path / "out"), "line") == [3, 4]


def test_a_row_of_the_wrong_shape_is_an_error(tmp_path):
    with pytest.raises(ChurnwatchError, match="line 6: 2 cells, where 6"):
        table(write(tmp_path, "t.csv", CLEAN + "21,5\n"))


def test_one_column_of_sentences_is_not_split_at_its_commas(tmp_path):
    texts = ["no signal, again", "slow; very slow", "bill too high, refund", "calls drop, daily"]
    assert table(write(tmp_path, "t.csv", "\n".join(["text", *texts])), text=["text"])["text"].tolist() == texts


def test_columns_values_and_sample(tmp_path):
    path = write(tmp_path, "t.csv", "customer_id,Left\n" + "".join(f"{n},{'JN'[n % 2]}\n" for n in range(1000)))
    frame = table(path, columns={"churn": "left"}, values={"churn": {"J": 1, "N": 0}}, sample="20%")
    assert 150 < len(frame) < 250
    assert (frame["churn"] == 1 - frame["customer_id"].astype(int) % 2).all()


def test_flags_add_to_the_settings_file(tmp_path):
    config = write(tmp_path, "c.toml", 'timezone = "Asia/Tokyo"\n[files.columns]\nsubscriber_id = "who"\n')
    path = write(tmp_path, "x.csv", "who,at,way\n007,01/02/2024 09:00,S\n")
    flags = ["--column", "cdr.time=at", "--column", "direction=way", "--value", "direction:S=out", "--set", "fee=2"]
    arguments = ["ingest", str(path), "--dry-run", "--config", str(config), "--records", "cdr", *flags]
    result = CliRunner().invoke(main, [*arguments, "--date-order", "dmy"])
    assert '"subscriber_id":"007","time":"2024-02-01T00:00:00.000Z","direction":"out","fee":2' in result.stdout
    for wrong, message in [("--sample=5", "`sample`"), ("--encoding=x", "unknown encoding"), ("--set=x", "FIELD=")]:
        result = CliRunner().invoke(main, [*arguments, wrong])
        assert result.exit_code and message in result.stderr


def test_the_flags_import_nothing_heavy():
    code = "import sys, churnwatch.commands.ingest; print({'numpy', 'pyarrow', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
