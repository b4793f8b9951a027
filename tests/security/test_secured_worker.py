"""A worker runs with TLS on both servers and no more rights than docs/security.md grants."""

import re
from pathlib import Path

import pytest
from cluster import WorkerProcess, churnwatch, output, produce, views, wait_for, wait_until_done
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)
from feeds import account, by_time, call, crowd, rule_bundle, ticket

from churnwatch.features.settings import Settings
from deploy.local import Kafka, Redis

PASSWORD = "s3cret-horse"
WHO, TEXT = "447700900123", "my private grievance"
MANUAL = (Path(__file__).resolve().parents[2] / "docs" / "security.md").read_text()
AUTHORIZER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",  # the open listener
}


def grant(kafka):
    topics = re.findall(r"`([a-z-]+)`", re.search(r"\| topic \| PREFIX (.*?) \|", MANUAL)[1])
    literal, prefixed = ResourcePatternType.LITERAL, ResourcePatternType.PREFIXED
    on_topics = ("READ", "WRITE", "DESCRIBE_CONFIGS", "CREATE")
    rules = [(ResourceType.TOPIC, topic, literal, operation) for topic in topics for operation in on_topics]
    rules += [
        (ResourceType.GROUP, "churnwatch", prefixed, "READ"),
        (ResourceType.TRANSACTIONAL_ID, "churnwatch", prefixed, "WRITE"),
    ]
    bindings = [
        AclBinding(kind, name, pattern, "User:churnwatch", "*", AclOperation[operation], AclPermissionType.ALLOW)
        for kind, name, pattern, operation in rules
    ]
    admin = AdminClient({"bootstrap.servers": kafka.address})
    for granted in admin.create_acls(bindings).values():
        granted.result(30)


@pytest.fixture
def secured(certificates, monkeypatch):
    rules = re.search(r"ACL SETUSER churnwatch on (.*)", MANUAL)[1].replace("PASSWORD", PASSWORD)
    table = {
        "sasl_mechanism": "SCRAM-SHA-512",
        "sasl_username": "churnwatch",
        "sasl_password": PASSWORD,
        "ssl_ca_location": str(certificates.ca),
    }
    for name, value in table.items():
        monkeypatch.setenv(f"CHURNWATCH_KAFKA__{name.upper()}", value)
    with (
        Kafka(certificates=certificates, users={"churnwatch": PASSWORD}, config=AUTHORIZER) as kafka,
        Redis(certificates=certificates, users={"churnwatch": rules}) as redis,
    ):
        grant(kafka)
        url = f"rediss://churnwatch:{PASSWORD}@{redis.address}?ssl_ca_certs={certificates.ca}"
        yield Settings(broker=kafka.listeners["SASL_TLS"], redis=url, kafka=table, partitions=1, clock="event")


def test_the_documented_rights_suffice_and_the_log_keeps_secrets(secured, tmp_path, monkeypatch):
    rule_bundle().save(tmp_path / "churn")
    dropped = [call(WHO, 34, 9 + hour, outcome="dropped") for hour in range(5)]
    usual = [call(WHO, day) for day in range(34)]
    feed = by_time(crowd(range(36)), usual, dropped, [ticket(WHO, 33, text=TEXT)])
    produce(secured, [*feed, call(WHO, 35, duration_s=TEXT)])

    worker = WorkerProcess(secured, tmp_path, tmp_path / "worker.log")
    try:
        wait_until_done(secured, 60)
        wait_for(lambda: WHO in views(secured), "the view")
        produce(secured, [account(WHO, 35, "erase")])
        wait_for(lambda: WHO not in views(secured), "the erasure", 30)
        worker.stop()
    finally:
        worker.kill()
        print(worker.log)
    assert [alert["subscriber_id"] for alert in output(secured, "retention")] == [WHO]
    assert len(output(secured, "dead-letters")) == 1
    assert WHO in churnwatch(secured, "alerts", "--no-follow").stdout
    assert "Took partition 0" in worker.log
    assert not any(secret in worker.log for secret in (PASSWORD, WHO, TEXT))

    monkeypatch.setenv("CHURNWATCH_KAFKA__SASL_PASSWORD", PASSWORD + "-old")
    refused = churnwatch(secured, "worker", "--models", tmp_path, check=False)
    assert refused.returncode == 1
    assert "authentication" in refused.stderr.lower()
    assert PASSWORD not in refused.stderr
