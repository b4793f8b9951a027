import pytest

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings, load_settings
from churnwatch.stream.security import aiokafka_options, librdkafka_options

LOGIN = {"sasl.mechanism": "PLAIN", "sasl.username": "worker", "sasl.password": "s3cret"}


def test_no_table_means_no_options():
    assert librdkafka_options(Settings()) == {}
    assert aiokafka_options(Settings()) == {"security_protocol": "PLAINTEXT"}


def test_a_password_goes_over_tls_by_default():
    assert librdkafka_options(Settings(kafka=LOGIN))["security.protocol"] == "SASL_SSL"
    assert aiokafka_options(Settings(kafka=LOGIN))["ssl_context"].check_hostname


@pytest.mark.parametrize("spelling", ["sasl.{}", '"sasl.{}"', "sasl_{}"])
def test_a_variable_overrides_any_spelling_in_the_file(spelling, tmp_path, monkeypatch):
    lines = [f'{spelling.format(name.removeprefix("sasl."))} = "{value}"' for name, value in LOGIN.items()]
    path = tmp_path / "churnwatch.toml"
    path.write_text("\n".join(["[kafka]", *lines, "linger.ms = 20", "socket_keepalive_enable = true"]))
    monkeypatch.setenv("CHURNWATCH_KAFKA__SASL_PASSWORD", "007_New.word")
    assert librdkafka_options(load_settings(path)) == LOGIN | {
        "sasl.password": "007_New.word",
        "security.protocol": "SASL_SSL",
        "linger.ms": "20",
        "socket.keepalive.enable": "true",
    }


@pytest.mark.parametrize("convert", [librdkafka_options, aiokafka_options])
@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"lingr_ms": 5}, "lingr.ms"),
        ({"linger_ms": "soon"}, "linger.ms|queue.buffering.max.ms"),
        ({"debug": ["all"]}, "debug must be text"),
        ({"bootstrap_servers": "127.0.0.1:1"}, "as `broker`"),
        ({"isolation_level": "read_uncommitted"}, "sets isolation.level itself"),
        ({"security_protocol": "TLS"}, "must be one of PLAINTEXT"),
        ({"sasl_jaas_config": 'password="s3cret"'}, "sasl.jaas.config is not supported"),
        ({"ssl_keystore_location": "keys.p12"}, "ssl.keystore.location is not supported"),
        ({"ssl_key_location": "BEGIN KEY s3cret"}, "ssl.key.location names no file"),
        ({"ssl_ca_location": ""}, "ssl.ca.location names no file"),
        ({"ssl_ca_location": __file__}, "ssl.ca.location"),
        ({"ssl_certificate_location": __file__}, "needs both"),
        ({"security_protocol": "PLAINTEXT", "ssl_ca_location": __file__}, "would be ignored"),
        (LOGIN | {"security_protocol": "SSL"}, "would be ignored"),
        (LOGIN | {"sasl.mechanism": "GSSAPI"}, "must be one of PLAIN, SCRAM"),
        (LOGIN | {"sasl.username": ""}, "needs sasl.username"),
    ],
)
def test_a_wrong_table_is_named_without_its_secrets(convert, table, message):
    with pytest.raises(ChurnwatchError, match=message) as caught:
        convert(Settings(kafka=table))
    assert "s3cret" not in str(caught.value)
