"""One [kafka] table protects both client libraries, on a real broker."""

import asyncio
import uuid

import aiokafka
import pytest
from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.stream.security import MECHANISMS, aiokafka_options, librdkafka_options
from deploy.local import Kafka
from deploy.local.programs import program, run

PASSWORD = "s3cret-horse"
LOGIN = {"sasl_username": "worker", "sasl_password": PASSWORD}


@pytest.fixture(scope="module")
def kafka(certificates):
    with Kafka(certificates=certificates, users={"worker": PASSWORD}) as server:
        yield server


def round_trip(kafka, listener, table):
    """Create a topic and write to it with librdkafka, then read it in a group with aiokafka."""
    address, settings, topic = kafka.listeners[listener], Settings(kafka=table), uuid.uuid4().hex
    options = librdkafka_options(settings) | {"bootstrap.servers": address}
    admin = AdminClient(options)
    admin.create_topics([NewTopic(topic, 1)])[topic].result(30)
    producer = Producer(options)
    producer.produce(topic, b"hello")
    assert producer.flush(30) == 0

    async def read():
        group = {"group_id": topic, "auto_offset_reset": "earliest"}
        async with aiokafka.AIOKafkaConsumer(
            topic, bootstrap_servers=address, **group, **aiokafka_options(settings)
        ) as c:
            return (await asyncio.wait_for(c.getone(), 30)).value

    return asyncio.run(read())


def assert_refused(kafka, listener, table, code):
    address, settings, errors = kafka.listeners[listener], Settings(kafka=table), []
    producer = Producer(librdkafka_options(settings) | {"bootstrap.servers": address, "error_cb": errors.append})
    with pytest.raises(KafkaException):
        producer.list_topics(timeout=2)
    producer.poll(5)
    assert {error.code() for error in errors} & set(code)
    assert PASSWORD not in str(errors)

    async def start():
        consumer = aiokafka.AIOKafkaConsumer(bootstrap_servers=address, **aiokafka_options(settings))
        try:
            await consumer.start()
        finally:
            await consumer.stop()

    with pytest.raises(aiokafka.errors.KafkaError):
        asyncio.run(start())


def test_tls(kafka, certificates):
    assert round_trip(kafka, "TLS", {"ssl.ca.location": str(certificates.ca)}) == b"hello"


def test_tls_with_the_authority_as_text(kafka, certificates):
    assert round_trip(kafka, "TLS", {"ssl_ca_pem": certificates.ca.read_text()}) == b"hello"


def test_mutual_tls_with_an_encrypted_key(kafka, certificates, tmp_path):
    key = str(tmp_path / "locked.key")
    lock = ["-in", str(certificates.client_key), "-out", key, "-aes256", "-passout", f"pass:{PASSWORD}"]
    run([program("openssl"), "pkey", *lock])
    table = {
        "ssl_ca_location": str(certificates.ca),
        "ssl_certificate_location": str(certificates.client),
        "ssl_key_location": key,
    }
    assert round_trip(kafka, "MUTUAL_TLS", table | {"ssl_key_password": PASSWORD}) == b"hello"
    with pytest.raises(ChurnwatchError, match=r"ssl\.key"):
        aiokafka_options(Settings(kafka=table))


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_sasl_over_tls(kafka, certificates, mechanism):
    table = LOGIN | {"sasl_mechanism": mechanism, "ssl_ca_location": str(certificates.ca)}
    assert round_trip(kafka, "SASL_TLS", table) == b"hello"


def test_sasl_without_tls_when_asked_for(kafka):
    table = LOGIN | {"sasl.mechanisms": "scram-sha-512", "security.protocol": "sasl_plaintext"}
    assert round_trip(kafka, "SASL", table) == b"hello"


def test_a_wrong_password_is_refused(kafka, certificates):
    table = LOGIN | {"sasl_mechanism": "SCRAM-SHA-256", "ssl_ca_location": str(certificates.ca)}
    assert_refused(kafka, "SASL_TLS", table | {"sasl_password": PASSWORD + "!"}, [KafkaError._AUTHENTICATION])


def test_an_unknown_authority_is_not_trusted(kafka, other_certificates):
    assert_refused(kafka, "TLS", {"ssl_ca_location": str(other_certificates.ca)}, [KafkaError._SSL])


def test_certificates_are_checked_by_default(kafka):
    assert_refused(kafka, "TLS", {"security_protocol": "SSL"}, [KafkaError._SSL])


def test_the_host_name_is_checked(kafka, certificates, monkeypatch):
    monkeypatch.setitem(kafka.listeners, "TLS", kafka.listeners["TLS"].replace("127.0.0.1", "localhost"))
    table = {"ssl_ca_location": str(certificates.ca), "broker_address_family": "v4"}
    assert_refused(kafka, "TLS", table, [KafkaError._SSL])
    assert round_trip(kafka, "TLS", table | {"ssl_endpoint_identification_algorithm": "none"}) == b"hello"


def test_mutual_tls_needs_a_client_certificate(kafka, certificates):
    codes = [KafkaError._SSL, KafkaError._TRANSPORT]
    assert_refused(kafka, "MUTUAL_TLS", {"ssl_ca_location": str(certificates.ca)}, codes)
