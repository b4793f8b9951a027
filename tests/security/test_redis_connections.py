import threading
import traceback
from urllib.parse import quote

import fakeredis
import pytest
import redis

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.stream.redis_client import check_no_eviction, connect
from deploy.local import Redis, RedisCluster, free_port

PASSWORD = "s3cret/p@ss?#%"
QUOTED = quote(PASSWORD, safe="")
USERS = {
    "worker": f">{PASSWORD} ~* +@all -config",
    "no-info": f">{PASSWORD} ~* +@all -info",
    "neither": f">{PASSWORD} ~* +@all -@dangerous",
    "no-ping": f">{PASSWORD} ~* +get",
}


def client(url):
    return connect(Settings(redis=url))


def refusal(url):
    with pytest.raises(ChurnwatchError) as caught:
        client(url)
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.fixture(scope="module")
def secured(certificates):
    with Redis(certificates=certificates, users=USERS) as server:
        yield server


@pytest.fixture
def url_for(secured, certificates):
    def url(user="worker", password=QUOTED, host="127.0.0.1", ca=certificates.ca):
        return f"rediss://{user}:{password}@{host}:{secured.port}" + (f"?ssl_ca_certs={ca}" if ca else "")

    return url


def test_a_bare_address_gives_bytes():
    with Redis() as server, client(server.address) as connection:
        connection.set("key", b"\xff")
        assert connection.get("key") == b"\xff"


def test_tls_with_an_acl_user(url_for):
    with client(url_for()) as connection:
        assert connection.acl_whoami() == "worker"


def test_mutual_tls(certificates):
    with Redis(certificates=certificates, config={"tls-auth-clients": "yes"}) as server:
        url = f"{server.url}?ssl_ca_certs={certificates.ca}"
        assert server.address in refusal(url)
        assert client(f"{url}&ssl_certfile={certificates.client}&ssl_keyfile={certificates.client_key}").ping()


def test_refusals_name_their_cause(url_for, secured, certificates, other_certificates):
    assert "refused the user name or password" in refusal(url_for(password="s3cret-old"))
    assert "refused the user name or password" in refusal(f"{secured.url}?ssl_ca_certs={certificates.ca}")
    assert "denies this user a command" in refusal(url_for(user="no-ping"))
    assert "is not trusted" in refusal(url_for(ca=None))
    assert "is not trusted" in refusal(url_for(ca=other_certificates.ca))
    assert "is not trusted" in refusal(url_for(host="localhost"))
    assert "ssl_ca_certs names no file" in refusal(url_for(ca="missing.pem"))
    assert "rediss:// if it speaks TLS" in refusal(url_for(ca=None).replace("rediss", "redis"))
    assert "option after `?`" in refusal(url_for() + "&pasword=s3cret")
    assert "option after `?`" in refusal(url_for() + "&socket_timeout=s3cret")


def test_a_stopped_server_is_named():
    with Redis() as server:
        server.stop()
        assert f"Can't reach Redis at {server.address}" in refusal(f"redis://:s3cret@{server.address}")


@pytest.mark.parametrize("given", [None, "", " "])
def test_no_address(given):
    assert "--redis" in refusal(given)


@pytest.mark.parametrize(
    "shape",
    [
        "redis://:s3cret/x@127.0.0.1:{}",
        "redis://127.0.0.1:{}#s3cret@127.0.0.1",
        "redis://127.0.0.1:s3cret",
        "redis://:s3cret@127.0.0.1:{}/first",
        "http://:s3cret@127.0.0.1:{}",
        "redis://:s3cret@[::1:{}",
    ],
)
def test_a_malformed_address_is_not_shown(shape, secured):
    assert "should be HOST:PORT" in refusal(shape.format(secured.port))


def test_a_command_that_timed_out_is_not_sent_again():
    with Redis() as server, client(f"{server.url}?socket_timeout=0.5") as connection:
        server.freeze()
        with pytest.raises(redis.TimeoutError):
            connection.incr("count")
        server.thaw()
        assert server.command("GET", "count") == "1"


def test_the_client_outlives_a_restart():
    with Redis() as server, client(server.url) as connection:
        connection.set("key", "kept")
        server.restart()
        assert connection.get("key") == b"kept"


def test_a_cluster_is_recognised_and_every_node_checked(certificates):
    with RedisCluster(certificates=certificates) as cluster:
        connection = client(f"{cluster.url}?ssl_ca_certs={certificates.ca}&socket_timeout=2")
        for partition in range(20):
            assert connection.eval("return redis.call('INCR', KEYS[1])", 1, f"{{test:{partition}}}") == 1
        assert all(int(node.command("DBSIZE")) > 0 for node in cluster.nodes)
        assert check_no_eviction(connection)

        cluster.nodes[2].command("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
        with pytest.raises(ChurnwatchError, match="allkeys-lru"):
            check_no_eviction(connection)

        for node in cluster.nodes:
            node.freeze()
        with pytest.raises((redis.TimeoutError, redis.exceptions.RedisClusterException)):
            connection.incr("{test:0}")
        for node in cluster.nodes:
            node.thaw()
        assert connection.get("{test:0}") == b"2"


@pytest.mark.parametrize("user", ["worker", "no-info"])
@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-lru"])
def test_eviction_is_refused_by_either_command(user, policy):
    with Redis(users=USERS, config={"maxmemory-policy": policy}) as server:
        connection = client(f"redis://{user}:{QUOTED}@{server.address}")
        with pytest.raises(ChurnwatchError, match=f"{policy}. Set maxmemory-policy to noeviction"):
            check_no_eviction(connection)


def test_a_hidden_policy_is_a_warning(url_for, caplog):
    assert check_no_eviction(client(url_for()))
    assert not caplog.text
    assert not check_no_eviction(client(url_for(user="neither")))
    assert "noeviction" in caplog.text


def test_the_embedded_server_is_accepted():
    port = free_port()
    with fakeredis.TcpFakeServer(("127.0.0.1", port)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            with client(f"127.0.0.1:{port}") as connection:
                check_no_eviction(connection)
                assert connection.ping()
        finally:
            server.shutdown()
