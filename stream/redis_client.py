"""Connect to Redis or a Redis Cluster, and check that it will keep our keys."""

import contextlib
import logging
import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException
from redis.retry import Retry

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings

Client = redis.Redis | redis.RedisCluster

CONNECT_TIMEOUT_S = 5
REPLY_TIMEOUT_S = 30
TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")

log = logging.getLogger(__name__)


class _Packer:
    """redis-py would first look at each argument in Python, which costs more than Redis takes to store it."""

    def pack(self, command: str | bytes, *arguments: Any) -> list[bytes]:
        return [hiredis.pack_command((*command.split(), *arguments))]


def connect(settings: Settings) -> Client:
    """A client that has answered once. It returns bytes, and never repeats a command, which may have run.

    After a failure the same client connects again on its next command.
    """
    url, address = _parse(settings.redis)
    options: dict[str, Any] = {
        "socket_connect_timeout": CONNECT_TIMEOUT_S,
        "socket_timeout": REPLY_TIMEOUT_S,
        "socket_keepalive": True,
        "retry": Retry(NoBackoff(), 0),
        "protocol": 2,
    }
    if url.startswith("rediss:"):
        options["ssl_check_hostname"] = True
    for name, value in parse_qsl(urlsplit(url).query):
        if name.startswith("ssl_") and not url.startswith("rediss:"):
            raise ChurnwatchError("The Redis address has TLS options, so it must start with rediss://.")
        if name in TLS_FILES and not Path(value).is_file():
            raise ChurnwatchError(f"In the Redis address, {name} names no file.")
    try:
        with contextlib.ExitStack() as unless_returned:
            client = unless_returned.enter_context(redis.Redis.from_url(url, command_packer=_Packer(), **options))
            client.ping()
            if _is_cluster(client):
                return redis.RedisCluster.from_url(url, **options)
            unless_returned.pop_all()
            return client
    except (TypeError, ValueError):  # their messages quote parts of the URL
        raise ChurnwatchError("An option after `?` in the Redis address is wrong. See docs/security.md.") from None
    except (redis.RedisError, RedisClusterException, OSError) as error:
        raise ChurnwatchError(_explain(error, address)) from None


def check_no_eviction(client: Client) -> bool:
    """Refuse a Redis that may drop keys when full. False, with a warning, if the server won't say."""
    if isinstance(client, redis.RedisCluster):
        # Replicas count too: any of them may be promoted.
        policies = {_eviction_policy(client.get_redis_connection(node)) for node in client.get_nodes()}
    else:
        policies = {_eviction_policy(client)}
    if evicting := sorted(policies - {"noeviction", ""}):
        raise ChurnwatchError(
            f"Redis may drop subscribers' state when it is full: its maxmemory-policy is {evicting[0]}. "
            "Set maxmemory-policy to noeviction."
        )
    if "" in policies:
        log.warning("Redis does not show its maxmemory-policy. Make sure that it is noeviction.")
    return "" not in policies


def _parse(given: str | None) -> tuple[str, str]:
    """The URL, and the part of it that is safe to show."""
    if not given or not given.strip():
        raise ChurnwatchError("No Redis was given. Pass --redis redis://HOST:PORT, or set CHURNWATCH_REDIS.")
    url = given.strip() if "://" in given else f"redis://{given.strip()}"
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        # An `@` further on means that a password's `/`, `?` or `#` cut the address short.
        whole = "@" not in parts.path + parts.query + parts.fragment
        if whole and url.startswith("unix://") and parts.path:
            return url, parts.path
        if (
            whole
            and url.startswith(("redis://", "rediss://"))
            and re.fullmatch(r"/?\d*", parts.path)
            and parts.hostname
        ):
            return url, f"{parts.hostname}:{parts.port or 6379}"
    raise ChurnwatchError(
        "The Redis address should be HOST:PORT or redis://[USER:PASSWORD@]HOST[:PORT][/DB], with rediss:// for TLS. "
        "Percent-encode any / ? # @ or % in the password."
    )


def _is_cluster(client: redis.Redis) -> bool:
    try:
        hello = client.execute_command("HELLO", 2)  # unlike INFO, it is open to every ACL user
    except redis.ResponseError:
        return False
    fields = hello if isinstance(hello, dict) else dict(zip(hello[::2], hello[1::2], strict=True))
    return fields.get(b"mode") == b"cluster"


def _eviction_policy(client: redis.Redis) -> str:
    # Managed servers tend to forbid CONFIG, and ACL users may lack either command.
    with contextlib.suppress(redis.ResponseError):
        if policy := client.info("memory").get("maxmemory_policy"):
            return str(policy)
    with contextlib.suppress(redis.ResponseError):
        return str(client.config_get("maxmemory-policy").get("maxmemory-policy", ""))
    return ""


def _explain(error: Exception, address: str) -> str:
    text = str(error).rstrip(".")
    if isinstance(error, redis.AuthenticationError):
        return f"Redis at {address} refused the user name or password. Give them as redis://USER:PASSWORD@HOST:PORT."
    if isinstance(error, redis.exceptions.NoPermissionError):
        return f"Redis at {address} denies this user a command: {text}. docs/security.md has the ACL rules to use."
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return (
            f"The certificate of Redis at {address} is not trusted: {text}. "
            "Use the host name that it was issued for, and name its authority with ?ssl_ca_certs=FILE."
        )
    if "CERTIFICATE_REQUIRED" in text:
        return f"Redis at {address} wants a client certificate. Name it with ?ssl_certfile=FILE&ssl_keyfile=FILE."
    if isinstance(error, redis.ResponseError | RedisClusterException):
        # An unknown command is echoed with its arguments, and AUTH's is the password.
        return f"Redis at {address} can't be used: {text.partition(', with args')[0]}."
    return (
        f"Can't reach Redis at {address}: {text}. Check the address, that the server is running, "
        "and that the URL starts with rediss:// if it speaks TLS and redis:// if not."
    )
