"""Deliveries from a real topic to a receiver on loopback."""

import base64
import hashlib
import hmac
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest
from click.testing import CliRunner
from cluster import environment, produce
from feeds import START

from churnwatch import Alert, Reason
from churnwatch.cli import main
from churnwatch.features.spec import from_ms
from churnwatch.stream.desk import webhook

HANG_UP = 0


@pytest.fixture
def receiver(monkeypatch):
    """It answers with `statuses` in turn, then with 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            if status := server.statuses.pop(0) if server.statuses else 200:
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setattr(webhook, "FIRST_WAIT_S", 0.01)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.statuses = [], []
        server.ids = lambda: [headers["Idempotency-Key"] for headers, _ in server.requests]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def record(alert_id, expires_at=START):
    fields = {"churn_probability": 0.5, "horizon_days": 30, "monthly_revenue": 9, "model_version": "1"}
    reasons = [Reason("drops", "dropped calls", 0.1, {})]
    alert = Alert(
        alert_id=alert_id,
        subscriber_id="7",
        time=START,
        expires_at=expires_at,
        trigger="event",
        reasons=reasons,
        **fields,
    )
    return "retention", "7", msgspec.json.encode(alert)


def deliver(settings, receiver, secret="secret", flags=()):
    arguments = ["alerts", "--no-follow", "--webhook", f"http://127.0.0.1:{receiver.server_port}/hook?key=hush"]
    variables = environment(settings) | {"CHURNWATCH_DESK__WEBHOOK_SECRET": secret}
    done = CliRunner().invoke(main, [*arguments, *flags], env=variables, catch_exceptions=False)
    assert "hush" not in done.output
    return done


@pytest.mark.parametrize("secret", ["secret", "whsec_c2VjcmV0"])
def test_alerts_are_signed_and_retried_in_order(settings, receiver, secret):
    produce(settings, [record("a"), ("retention", "7", b"not an alert"), record("b")])
    receiver.statuses = [503, HANG_UP, 429]
    assert deliver(settings, receiver, secret).exit_code == 0
    assert receiver.ids() == ["a", "a", "a", "a", "b"]
    for headers, body in receiver.requests:
        signed = f"{json.loads(body)['alert_id']}.{headers['webhook-timestamp']}.".encode() + body
        expected = base64.b64encode(hmac.new(b"secret", signed, hashlib.sha256).digest()).decode()
        assert headers["webhook-signature"] == f"v1,{expected}"


@pytest.mark.parametrize("refusal", [401, 302])
def test_only_what_was_delivered_is_committed(settings, receiver, refusal):
    produce(settings, [record("a"), record("b"), record("c")])
    receiver.statuses = [200, refusal]
    refused = deliver(settings, receiver)
    assert refused.exit_code == 1 and f"answered {refusal} to the alert b" in refused.stderr
    assert deliver(settings, receiver).exit_code == 0
    assert receiver.ids() == ["a", "b", "b", "c"]


def test_an_alert_that_expired_while_it_waited_is_not_delivered(settings, receiver):
    produce(settings, [record("opens the topic")])
    soon = time.time() + 5
    produce(settings, [record("stale", from_ms(int(soon * 1000))), record("fresh", from_ms(int(soon * 1000) + 10**7))])
    time.sleep(max(soon - time.time(), 0))
    assert "1 had expired" in deliver(settings, receiver).stderr
    assert receiver.ids() == ["opens the topic", "fresh"]


def test_new_skips_old_alerts_once_and_none_that_come_between_runs(settings, receiver):
    produce(settings, [record("old")])
    assert deliver(settings, receiver, flags=["--new"]).exit_code == 0
    produce(settings, [record("while it was down")])
    assert deliver(settings, receiver, flags=["--new"]).exit_code == 0
    assert receiver.ids() == ["while it was down"]


def test_nothing_is_sent_unsigned(settings, receiver):
    assert "WEBHOOK_SECRET" in deliver(settings, receiver, secret="").stderr
