import json
from dataclasses import replace
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

from churnwatch.cli import main
from churnwatch.features.decode import decode
from churnwatch.features.schema import TOPICS
from churnwatch.training.simulator import CAUSES, Offer, Scenario, Shift, simulate, write_history

SMALL = Scenario(subscribers=400, days=60, seed=3)


def read(folder, topic):
    frame = pd.DataFrame(map(json.loads, (folder / f"{topic}.jsonl").read_bytes().splitlines()))
    return frame.assign(day=(pd.to_datetime(frame["time"]) - pd.Timestamp(SMALL.start, tz="UTC")).dt.days)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    return folder, simulate(SMALL, folder)


@pytest.fixture(scope="module")
def truth():
    return simulate(Scenario(subscribers=8000, days=90, seed=4))


@pytest.mark.parametrize("topic", TOPICS)
def test_events_are_valid_distinct_and_in_order_of_arrival(small, topic):
    lines = (small[0] / f"{topic}.jsonl").read_bytes().splitlines()
    events, refused = decode(topic, lines, np.arange(len(lines)))
    assert not refused
    assert len(np.unique(events.records["id"])) == len(lines) > 0
    assert (np.diff(events.records["arrived_ms"]) >= 0).all()
    assert all(subscriber.startswith("0") for subscriber in events.subscriber_ids)


def test_the_seed_decides_the_files(small, tmp_path):
    write_history(SMALL, tmp_path / "same")
    write_history(replace(SMALL, seed=4), tmp_path / "other")
    for name in (f"{topic}.jsonl" for topic in TOPICS):
        assert (small[0] / name).read_bytes() == (tmp_path / "same" / name).read_bytes()
        assert (small[0] / name).read_bytes() != (tmp_path / "other" / name).read_bytes()


def test_parquet_holds_the_same_events(small, tmp_path):
    write_history(SMALL, tmp_path, "parquet")
    for topic in TOPICS:
        assert pd.read_parquet(tmp_path / f"{topic}.parquet")["event_id"].equals(read(small[0], topic)["event_id"])


def test_use_has_a_heavy_tail_a_rhythm_and_a_few_late_records(small):
    cdr = read(small[0], "cdr")
    times, totals = pd.to_datetime(cdr["time"]), cdr["subscriber_id"].value_counts()
    assert len(cdr) / SMALL.subscribers / SMALL.days == pytest.approx(5, rel=0.1)
    assert totals.max() > 5 * totals.median()
    assert (times.dt.hour == 18).sum() > 10 * (times.dt.hour == 3).sum()
    assert (times.dt.day_of_week == 6).sum() < 0.9 * (times.dt.day_of_week == 4).sum()
    assert 0.002 < cdr["received_at"].notna().mean() < 0.01


def test_postpaid_leavers_say_so_and_all_leavers_go_silent(small):
    folder, truth = small
    accounts, left = read(folder, "accounts"), np.isfinite(truth.leaving_day())
    churned = accounts[accounts["kind"] == "churned"]
    assert sorted(churned["subscriber_id"]) == sorted(truth.subscriber_ids[left & ~truth.prepaid])
    assert (left & truth.prepaid).any()
    assert (truth.leaving_day(churned["subscriber_id"]) == churned["day"]).all()
    others = pd.concat(
        [read(folder, "cdr"), read(folder, "tickets"), accounts[accounts["kind"].isin(["fee", "recharge"])]]
    )
    assert (others["day"] < truth.leaving_day(others["subscriber_id"])).all()


def test_the_base_is_steady(truth):
    assert ((truth.joining_day <= 89) & (truth.leaving_day() > 89)).sum() == pytest.approx(8000, rel=0.04)


def test_more_events_a_day_do_not_drive_people_away():
    heavy = simulate(Scenario(subscribers=500, days=60, events_per_day=50))
    assert 0.03 < np.isfinite(heavy.leaving_day()).mean() < 0.12


def test_the_observable_probability_foretells_leaving_and_each_cause_raises_it(truth):
    leaving = truth.leaving_day()
    present = (truth.joining_day <= 55) & (leaving > 55)
    ids, left = truth.subscriber_ids[present], leaving[present] <= 85
    probability, cause = truth.probability(ids, 55), truth.cause(ids, 55)
    assert 0.62 < roc_auc_score(left, probability) < 0.85
    assert 0.9 < left.mean() / probability.mean() < 1.4
    assert set(cause) == set(CAUSES)
    assert left[cause != "none"].mean() > 4 * left[cause == "none"].mean()


def test_a_shift_changes_use_from_its_day_on(small, tmp_path):
    write_history(replace(SMALL, shift=Shift(day=40, usage=1.5)), tmp_path)
    steady, shifted = (read(folder, "cdr")["day"] for folder in (small[0], tmp_path))
    assert (steady < 36).sum() == (shifted < 36).sum()
    assert (shifted >= 40).sum() / (steady >= 40).sum() == pytest.approx(1.5, rel=0.05)


def test_an_offer_has_its_effect_on_the_chosen_alone(truth):
    chosen = truth.subscriber_ids[::2]
    offered = simulate(replace(truth.scenario, offer=Offer(dict.fromkeys(chosen, 20), effect=0.5)))
    before, after = truth.leaving_day(), offered.leaving_day()
    assert (before[1::2] == after[1::2]).all()
    assert (before[before <= 20] == after[before <= 20]).all()
    leavers = [((days[::2] > 20) & (days[::2] <= 50)).sum() for days in (before, after)]
    assert leavers[1] / leavers[0] == pytest.approx(0.55, abs=0.12)


def test_an_offer_sends_contacts_and_leaves_other_events_alone(small, tmp_path):
    folder, truth = small
    saved = truth.subscriber_ids[(truth.leaving_day() > 10) & (truth.leaving_day() < 50) & (truth.joining_day < 0)]
    write_history(replace(SMALL, offer=Offer(dict.fromkeys(saved, 10), effect=1)), tmp_path)
    accounts = read(tmp_path, "accounts")
    assert sorted(accounts.query("kind == 'contacted' and day == 10")["subscriber_id"]) == sorted(saved)
    before, after = read(folder, "cdr"), read(tmp_path, "cdr")
    added = after[~after["event_id"].isin(before["event_id"])]
    assert len(after) - len(added) == len(before)
    assert set() < set(added["subscriber_id"]) <= set(saved)


def run(*arguments):
    return CliRunner().invoke(main, ["simulate", *map(str, arguments)])


def test_the_smallest_history_begins_on_the_given_day(tmp_path):
    result = run("--subscribers", 1, "--days", 1, "--events-per-day", 50, "--start", "2023-05-06", "--out", tmp_path)
    assert result.exit_code == 0, result.output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["accounts.jsonl", "cdr.jsonl", "tickets.jsonl"]
    first = json.loads((tmp_path / "cdr.jsonl").read_text().splitlines()[0])
    assert datetime.fromisoformat(first["time"]).date() == date(2023, 5, 6)


def test_a_history_in_the_future_is_refused(tmp_path):
    result = run("--days", 30, "--start", date.today() - timedelta(10), "--out", tmp_path)
    assert result.exit_code == 1
    assert "end in the future" in result.output


def test_other_records_are_neither_overwritten_nor_mixed_in(tmp_path):
    (tmp_path / "cdr.jsonl").write_text('{"event_id": "real"}\n')
    result = run("--subscribers", 5, "--days", 2, "--out", tmp_path)
    assert result.exit_code == 1
    assert "Choose another --out" in result.output
    assert (tmp_path / "cdr.jsonl").read_text() == '{"event_id": "real"}\n'


def test_a_simulated_history_can_be_replaced(tmp_path):
    for seed in (1, 2):
        assert run("--subscribers", 5, "--days", 2, "--seed", seed, "--out", tmp_path).exit_code == 0
