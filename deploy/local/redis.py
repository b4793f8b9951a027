"""Redis as churnwatch wants it (append-only, no eviction): alone, as a replica, or as a cluster."""

import contextlib
import functools
import shutil
import subprocess
from pathlib import Path
from typing import Self

from deploy.local.certificates import Certificates
from deploy.local.process import HOST, Server, free_port, wait_until
from deploy.local.programs import program

SLOTS = 16384


class Redis(Server):
    """With `certificates` it speaks TLS only. `users` maps a name to its ACL rules, such as ">secret ~* +@all", and
    turns the default user off unless it is among them. `config` adds directives, and is read again at each start.
    """

    ready_line = b"Ready to accept connections"

    def __init__(
        self,
        folder: Path | None = None,
        *,
        certificates: Certificates | None = None,
        users: dict[str, str] | None = None,
        replica_of: "Redis | None" = None,
        config: dict[str, object] | None = None,
    ) -> None:
        super().__init__(folder)
        self.certificates, self.users, self.replica_of = certificates, users or {}, replica_of
        self.config = config or {}

    @property
    def url(self) -> str:
        return f"{'rediss' if self.certificates else 'redis'}://{self.address}"

    def prepare(self) -> list[str]:
        values: dict[str, object] = {
            "bind": HOST,
            "port": self.port,
            "appendonly": "yes",
            "save": '""',
            "maxmemory-policy": "noeviction",
            "repl-diskless-sync-delay": 0,
        }
        if self.certificates:
            values |= {
                "port": 0,
                "tls-port": self.port,
                "tls-cert-file": f'"{self.certificates.server}"',
                "tls-key-file": f'"{self.certificates.server_key}"',
                "tls-ca-cert-file": f'"{self.certificates.ca}"',
                "tls-auth-clients": "optional",
                "tls-replication": "yes",
                "tls-cluster": "yes",
            }
        if self.users:
            values |= {"user default": "off"} | {f"user {name}": f"on {rules}" for name, rules in self.users.items()}
        if self.replica_of:
            values["replicaof"] = f"{HOST} {self.replica_of.port}"
        path = self.folder / "redis.conf"
        path.write_text("".join(f"{name} {value}\n" for name, value in (values | self.config).items()))
        return [program("redis-server"), str(path)]

    def command(self, *words: object) -> str:
        """Run one command as the default user, and return what redis-cli prints."""
        cli = shutil.which("redis-cli") or str(Path(program("redis-server")).with_name("redis-cli"))
        tls = ["--tls", "--cacert", str(self.certificates.ca)] if self.certificates else []
        command = [cli, "-h", HOST, "-p", str(self.port), *tls, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout.strip()

    def wait_synced(self) -> None:
        """Until this replica has its first copy."""
        wait_until(lambda: "master_link_status:up" in self.command("INFO", "replication"), "The replica did not sync")

    def promote(self) -> None:
        """Make this replica a primary, with whatever it has received."""
        self.replica_of = None
        self.command("REPLICAOF", "NO", "ONE")

    def empty(self) -> None:
        """Come back with no data, as after losing the disk."""
        self.kill()
        shutil.rmtree(self.folder / "appendonlydir", ignore_errors=True)
        for name in ("appendonly.aof", "dump.rdb"):
            (self.folder / name).unlink(missing_ok=True)
        self.start()


class RedisCluster:
    """Primaries that share the slots evenly. Each of `nodes` can be stopped, killed and frozen."""

    def __init__(self, size: int = 3, *, certificates: Certificates | None = None) -> None:
        self.nodes = [
            Redis(certificates=certificates, config={"cluster-enabled": "yes", "cluster-port": free_port()})
            for _ in range(size)
        ]
        self.url = self.nodes[0].url

    def __enter__(self) -> Self:
        first, size = self.nodes[0], len(self.nodes)
        with contextlib.ExitStack() as stack:
            for index, node in enumerate(self.nodes):
                stack.enter_context(node)
                node.command("CLUSTER", "ADDSLOTSRANGE", SLOTS * index // size, SLOTS * (index + 1) // size - 1)
                node.command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
                node.command("CLUSTER", "MEET", HOST, first.port, first.config["cluster-port"])
            self.wait_ready()
            stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        for node in self.nodes:
            node.close()

    def wait_ready(self) -> None:
        for node in self.nodes:
            wait_until(functools.partial(_sees_whole_cluster, node), "The Redis Cluster did not form")


def _sees_whole_cluster(node: Redis) -> bool:
    return "cluster_state:ok" in node.command("CLUSTER", "INFO")
