"""Turn the one `[kafka]` table of the settings into options for both Kafka client libraries."""

import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException, Producer

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")

# What both libraries can honour. Any other TLS or SASL option would protect some connections and not the rest.
SASL_OPTIONS = ("sasl.mechanism", "sasl.username", "sasl.password")
TLS_FILES = ("ssl.ca.location", "ssl.certificate.location", "ssl.key.location")
TLS_OPTIONS = (
    *TLS_FILES,
    "ssl.ca.pem",
    "ssl.key.password",
    "ssl.cipher.suites",
    "ssl.endpoint.identification.algorithm",
    "enable.ssl.certificate.verification",
)

# Delivering each message once, to the right partition, rests on these.
RESERVED = (
    "acks",
    "auto.offset.reset",
    "enable.auto.commit",
    "enable.idempotence",
    "group.id",
    "isolation.level",
    "partitioner",
    "request.required.acks",
    "transactional.id",
)
SPELLINGS = {"sasl.mechanisms": "sasl.mechanism", "log.level": "log_level", "metadata.broker.list": "bootstrap.servers"}


def librdkafka_options(settings: Settings) -> dict[str, Any]:
    """For confluent-kafka's clients, without the broker's address. Credentials turn TLS on unless told otherwise."""
    options = {SPELLINGS.get(name, name): text for name, text in _flatten(settings.kafka)}
    if not options:
        return {}
    _check_names(options)
    options["security.protocol"] = _protocol(options)
    if options["security.protocol"].startswith("SASL"):
        options["sasl.mechanism"] = _mechanism(options)
    _check_files(options)
    try:
        Producer(options | {"log_level": "0"})  # with no broker it connects nowhere, but checks every name and value
    except KafkaException as error:
        raise _wrong(error.args[0].str()) from None
    return options


def aiokafka_options(settings: Settings) -> dict[str, Any]:
    """The same protection as keyword arguments for AIOKafkaConsumer. Tuning options are librdkafka's alone."""
    options = librdkafka_options(settings)
    protocol = options.get("security.protocol", "PLAINTEXT")
    arguments: dict[str, Any] = {"security_protocol": protocol}
    if protocol.endswith("SSL"):
        arguments["ssl_context"] = _tls_context(options)
    if protocol.startswith("SASL"):
        arguments["sasl_mechanism"] = options["sasl.mechanism"]
        arguments["sasl_plain_username"] = options["sasl.username"]
        arguments["sasl_plain_password"] = options["sasl.password"]
    return arguments


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """TOML reads an unquoted `sasl.username` as a table within the table."""
    for key, value in table.items():
        name = prefix + key.lower().replace("_", ".")
        if isinstance(value, dict):
            yield from _flatten(value, f"{name}.")
        elif isinstance(value, str | int | float):
            yield name, str(value).lower() if isinstance(value, bool) else str(value)
        else:
            raise _wrong(f"{name} must be text, a number, true or false")


def _check_names(options: dict[str, str]) -> None:
    for name in options:
        if name == "bootstrap.servers":
            raise _wrong("give the address as `broker`, not as bootstrap.servers")
        if name in RESERVED:
            raise _wrong(f"churnwatch sets {name} itself, so leave it out")
        if name.startswith(("ssl.", "sasl.")) and name not in SASL_OPTIONS + TLS_OPTIONS:
            raise _wrong(f"{name} is not supported. For TLS and SASL use {', '.join(TLS_OPTIONS + SASL_OPTIONS)}")


def _protocol(options: dict[str, str]) -> str:
    sasl = [name for name in SASL_OPTIONS if name in options]
    tls = [name for name in TLS_OPTIONS if name in options]
    protocol = options.get("security.protocol", "SASL_SSL" if sasl else "SSL" if tls else "PLAINTEXT").upper()
    if protocol not in PROTOCOLS:
        raise _wrong(f"security.protocol must be one of {', '.join(PROTOCOLS)}")
    for given, layer in ((sasl, "SASL"), (tls, "SSL")):
        if given and layer not in protocol:
            raise _wrong(f"{given[0]} would be ignored, because security.protocol is {protocol}")
    return protocol


def _mechanism(options: dict[str, str]) -> str:
    mechanism = options.get("sasl.mechanism", "").upper()
    if mechanism not in MECHANISMS:
        raise _wrong(f"sasl.mechanism must be one of {', '.join(MECHANISMS)}")
    if missing := [name for name in SASL_OPTIONS if not options.get(name)]:
        raise _wrong(f"{mechanism} needs {' and '.join(missing)}")
    return mechanism


def _check_files(options: dict[str, str]) -> None:
    for name in TLS_FILES:
        if name in options and not (options[name] and Path(options[name]).exists()):
            raise _wrong(f"{name} names no file")  # the value is not shown: it could be a pasted key
    if ("ssl.certificate.location" in options) != ("ssl.key.location" in options):
        raise _wrong("a client certificate needs both ssl.certificate.location and ssl.key.location")
    if "ssl.key.location" in options:
        options.setdefault("ssl.key.password", "")  # or OpenSSL would wait for one on the terminal


def _tls_context(options: dict[str, str]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    verify = options.get("enable.ssl.certificate.verification", "true").lower() not in ("false", "f", "0")
    context.check_hostname = verify and options.get("ssl.endpoint.identification.algorithm", "").lower() != "none"
    context.verify_mode = ssl.CERT_REQUIRED if verify else ssl.CERT_NONE
    try:
        if authority := options.get("ssl.ca.location"):
            context.load_verify_locations(**{"capath" if Path(authority).is_dir() else "cafile": authority})
        if "ssl.ca.pem" in options:
            context.load_verify_locations(cadata=options["ssl.ca.pem"])
        if not authority and "ssl.ca.pem" not in options:
            context.load_default_certs()
        if certificate := options.get("ssl.certificate.location"):
            context.load_cert_chain(certificate, options["ssl.key.location"], options["ssl.key.password"])
        if ciphers := options.get("ssl.cipher.suites"):
            context.set_ciphers(ciphers)
    except (OSError, ValueError, TypeError) as error:
        raise _wrong(f"can't set up TLS ({error})") from None
    return context


def _wrong(cause: str) -> ChurnwatchError:
    return ChurnwatchError(f"A setting under [kafka] is wrong: {cause}. See docs/security.md.")
