"""Two real workers, as their users meet them: the API, the page in Chromium, the commands and model changes."""

import base64
import csv
import dataclasses
import json
import shutil
import threading
import urllib.error
import urllib.request
import uuid
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from click.testing import CliRunner
from cluster import WorkerProcess, environment, output, produce, progress, wait_for, wait_until_done
from desk_rig import drops
from feeds import account, by_time, call, crowd, rule_bundle, ticket
from playwright.sync_api import expect, sync_playwright

from churnwatch import Client
from churnwatch.cli import main
from churnwatch.features.bundle import MODEL, Bundle
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec
from churnwatch.stream.desk.registry import Registry
from churnwatch.stream.redis_client import connect
from deploy.local import free_port

HOSTILE = '<img src=x onerror="document.title=1"></td><script>document.title=2</script> 信号差'
ODD_ID = '00"><b>7 &#/?'
ALERTED = [ODD_ID, *(f"p{number}" for number in range(8))]
PEOPLE = 200


def get(url, **headers):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=30) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()
    except OSError:
        return None, b"null"


def api(url, path):
    return json.loads(get(f"{url}/api/{path}")[1])


@pytest.fixture(scope="module")
def live(broker, redis_url, tmp_path_factory):
    name, folder = f"test-{uuid.uuid4().hex[:10]}", tmp_path_factory.mktemp("live")
    settings = Settings(
        broker=broker, redis=redis_url, namespace=name, topic_prefix=f"{name}.", clock="event", daily_budget=1000
    )
    rule_bundle().save(folder / "churn")
    own = [call(ODD_ID, day) for day in range(33)] + [
        account(ODD_ID, 30, "fee", amount=50, attributes={HOSTILE: HOSTILE})
    ]
    own += [ticket(ODD_ID, 31, text=HOSTILE, cell_id=HOSTILE)]
    produce(settings, by_time(crowd(range(33), PEOPLE), own, *(drops(who, 32, cell_id=HOSTILE) for who in ALERTED)))
    urls = [f"http://127.0.0.1:{free_port()}" for _ in range(2)]
    workers = [WorkerProcess(settings, folder, folder / f"{n}.log", "--web", url[7:]) for n, url in enumerate(urls)]
    try:
        wait_for(lambda: all(get(f"{url}/health/ready")[0] == 200 for url in urls), "both workers")
        wait_for(lambda: api(urls[0], "status")["workers"] == 2, "both workers to own partitions")
        wait_until_done(settings)
        wait_for(lambda: api(urls[0], "complaints")["cells_by_complaints"], "the desk")
        wait_for(lambda: sum(it["churn_probability"] > 0.5 for it in api(urls[0], "at-risk")) == 9, "the list")
        yield SimpleNamespace(settings=settings, urls=urls, workers=workers, folder=folder)
    finally:
        for worker in workers:
            worker.kill()
            print(worker.log)


def run(live, *arguments, exit_code=0):
    done = CliRunner().invoke(main, list(map(str, arguments)), env=environment(live.settings), catch_exceptions=False)
    assert done.exit_code == exit_code, done.output
    return done.stderr if exit_code else done.stdout


def test_either_worker_shows_every_partitions_alerts_and_subscribers(live):
    for url in live.urls:
        assert sorted(alert["subscriber_id"] for alert in api(url, "alerts")) == sorted(ALERTED)
        for who in ALERTED[1:]:
            found = api(url, f"subscriber?id={who}")
            assert found["usage"]["calls"] == [1] * 29 + [5] and found["usage"]["dropped_calls"][-1] == 4
            assert found["reasons"] == found["alert"]["reasons"]
        assert get(f"{url}/api/subscriber?id=nobody")[0] == 404
        assert get(f"{url}/api/call-list?capacity=-1")[0] == 400


def test_the_page_shows_hostile_text_as_text_and_asks_nothing_of_others(live):
    url, asked, problems = live.urls[0], [], []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        expect.set_options(timeout=30_000)
        page = browser.new_page()
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))

        def shows(region, text):
            expect(page.get_by_role("region", name=region, exact=True)).to_contain_text(text)
            assert page.title() == "churnwatch" and not page.locator("main img, main script").count()

        page.goto(url)
        shows("Live alerts", "dropped 4 of 11 calls this week")
        page.get_by_role("region", name="Most at risk now").get_by_role("link", name=ODD_ID).click()
        expect(page.locator("h1")).to_have_text(ODD_ID)
        shows("Risk of leaving", "73%")
        shows("Complaints", HOSTILE)
        assert page.get_by_role("region", name="Calls and messages").locator("rect").count() == 31
        page.get_by_role("link", name="Complaints").click()
        shows("Latest complaints", HOSTILE)
        shows("Cells with the most dropped calls", HOSTILE)
        page.get_by_role("link", name="Model").click()
        shows("Live precision", "are being followed")
        with page.expect_download() as download:
            page.get_by_role("link", name="Today's call list").click()
        first, *_ = csv.DictReader(Path(download.value.path()).read_text("utf-8-sig").splitlines())
        assert (first["subscriber_id"], first["latest_complaint"]) == (ODD_ID, HOSTILE)
        assert problems == []
        page.get_by_role("searchbox").fill("nobody")
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text("no such subscriber")
    assert all(address.startswith(url) for address in asked)


def test_on_loopback_another_host_name_is_refused(live):
    status = {
        host: get(f"{live.urls[0]}/api/alerts", Host=host)[0] for host in ("localhost:1", "[::1]", "desk.example")
    }
    assert status == {"localhost:1": 200, "[::1]": 200, "desk.example": 403}
    assert get(f"{live.urls[0]}/metrics", Host="desk.example")[0] == 200


@pytest.mark.parametrize("token", [None, "sésame"])
def test_any_other_address_needs_a_token(settings, tmp_path, monkeypatch, token):
    rule_bundle().save(tmp_path / "churn")
    monkeypatch.setenv("CHURNWATCH_DESK__TOKEN", token or "")
    port = free_port()
    url, worker = (
        f"http://127.0.0.1:{port}",
        WorkerProcess(settings, tmp_path, tmp_path / "log", "--web", f"0.0.0.0:{port}"),
    )
    try:
        wait_for(lambda: get(f"{url}/health/live")[0] == 200, "the worker")
        assert get(f"{url}/metrics")[0] == 200
        for path in ("/", "/api/status", "/api/call-list.csv", "/metrics/../api/status"):
            for header in ("", "Bearer ", "Bearer wrong", "Basic ?é", "Bearer \xff"):
                assert get(url + path, Authorization=header)[0] == (401 if token else 403)
        if token:
            for header in (b"Bearer " + token.encode(), b"Basic " + base64.b64encode(f"any:{token}".encode())):
                assert get(f"{url}/api/status", Authorization=header, Host="desk.example")[0] == 200
        assert ("CHURNWATCH_DESK__TOKEN is not set" in worker.log) == (not token)
    finally:
        worker.kill()


def test_alerts_are_followed_filtered_and_exported(live, tmp_path):
    assert len(run(live, "alerts", "--no-follow").splitlines()) == 1 + len(ALERTED)
    assert run(live, "alerts", "--no-follow", "--json", "--team", "billing") == ""
    found = run(
        live, "alerts", "--no-follow", "--json", "--reason", "drops", "--subscriber", "p3", "--since", "2024-04-02"
    )
    assert json.loads(found)["subscriber_id"] == "p3"
    run(live, "alerts", "--call-list", tmp_path / "calls.csv", "--capacity", 2)
    rows = list(csv.DictReader((tmp_path / "calls.csv").read_text("utf-8-sig").splitlines()))
    assert [row["subscriber_id"] for row in rows] == [ODD_ID, "p0"]


def test_the_client_reads_alerts_and_features(live):
    client = Client(**msgspec.structs.asdict(live.settings))
    assert sorted(alert.subscriber_id for alert in client.alerts()) == sorted(ALERTED)
    found = wait_for(lambda: client.subscriber("p3"), "the view")
    assert (found.features["calls_7d"], found.features["tenure_days"], found.left) == (11, None, False)
    assert client.subscriber("nobody") is None


def test_a_bad_bundle_leaves_the_old_one_serving(live, tmp_path):
    served, good = rule_bundle().manifest.version, rule_bundle(bias=-6.5)
    parts = {name: getattr(good.manifest, name) for name in ("inputs", "serving", "training")}
    Bundle.create("churn-events", "rule", {MODEL: b"not a graph"}, **parts).save(tmp_path / "broken")
    rule_bundle(FeatureSpec(windows=(7, 30, 90))).save(tmp_path / "other")
    assert "can't be served" in run(live, "models", "promote", tmp_path / "broken", exit_code=1)
    assert "other features" in run(live, "models", "promote", tmp_path / "other", exit_code=1)
    damaged = Registry(connect(live.settings), live.settings).publish(dataclasses.replace(good, files={MODEL: b"x"}))
    assert "checksum" in run(live, "models", "promote", damaged.version, exit_code=1)
    assert "already serve" in run(live, "models", "rollback", exit_code=1)
    assert api(live.urls[0], "status")["models"] == {"churn": served}


def test_models_are_shadowed_promoted_and_rolled_back_under_load_with_no_loss(live, tmp_path):
    settings, first, second = live.settings, rule_bundle().manifest.version, rule_bundle(bias=-5.0)
    second.save(tmp_path)
    before, sent, stop = sum(it.applied for it in progress(settings)), [], threading.Event()

    def send(feed):
        with sending:
            produce(settings, feed)
            sent.append(len(feed))

    def load():
        while not stop.wait(0.05):
            send([call(f"p{number}", 32, 15) for number in range(100, PEOPLE)])

    def versions_that_alert(people):
        send([record for who in people for record in drops(who, 32)])

        def found():
            return [
                alert["model_version"] for alert in output(settings, "retention") if alert["subscriber_id"] in people
            ]

        wait_for(lambda: len(found()) == len(people), "the alerts")
        return set(found())

    sending, loading = threading.Lock(), threading.Thread(target=load)
    loading.start()
    try:
        version = run(live, "models", "publish", tmp_path).strip()
        assert "All 2 workers" in run(live, "models", "shadow", version[:6])
        assert all(it["shadow_probability"] > it["churn_probability"] for it in api(live.urls[1], "at-risk"))
        assert versions_that_alert([f"p{number}" for number in range(10, 30)]) == {first}
        assert "All 2 workers" in run(live, "models", "promote", version)
        assert versions_that_alert([f"p{number}" for number in range(30, 50)]) == {second.manifest.version}
        assert [version, "2", "churn", "promoted"] in [
            line.split()[:4] for line in run(live, "models", "list").splitlines()
        ]
        assert "in service" in run(live, "models", "remove", version, exit_code=1)
        assert "All 2 workers" in run(live, "models", "rollback")
        assert versions_that_alert([f"p{number}" for number in range(50, 70)]) == {first}
    finally:
        stop.set()
        loading.join()
    wait_until_done(settings)
    assert sum(it.applied for it in progress(settings)) == before + sum(sent)
    assert all(worker.process.poll() is None and "Traceback" not in worker.log for worker in live.workers)


def test_a_worker_that_starts_later_serves_the_promoted_model_from_its_first_batch(settings, tmp_path):
    rule_bundle().save(tmp_path / "churn")
    registry = Registry(connect(settings), settings)
    promoted = registry.publish(rule_bundle(bias=-5.0))
    registry.promote(promoted)
    produce(settings, by_time(crowd(range(32), 80), drops("p0", 31)))
    worker = WorkerProcess(settings, tmp_path, tmp_path / "log")
    try:
        wait_until_done(settings)
        assert [alert["model_version"] for alert in output(settings, "retention")] == [promoted.version]
        worker.stop()
    finally:
        worker.kill()
