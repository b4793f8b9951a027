"""One Apache Kafka broker that is its own KRaft controller."""

import base64
import contextlib
import subprocess
import time
import uuid
from pathlib import Path

from deploy.local.certificates import Certificates
from deploy.local.process import HOST, Server, free_port, wait_until
from deploy.local.programs import SetupError, kafka_classpath, program, run

SCRAM_MECHANISMS = ("SCRAM-SHA-256", "SCRAM-SHA-512")
LOGGER = "-Dorg.slf4j.simpleLogger"
QUICK_START = ("-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")

ONE_SMALL_BROKER = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "OPEN",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 2000,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "background.threads": 2,
    "log.cleaner.dedupe.buffer.size": 16 << 20,
    "log.index.size.max.bytes": 1 << 20,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 600_000,  # so that a frozen broker is not fenced as it wakes: see `_fence`
}


class Kafka(Server):
    """`address` is always open plaintext. Further listeners are in `listeners`, by name:

    TLS and MUTUAL_TLS with `certificates`, SASL with `users` (name to password; PLAIN and SCRAM), SASL_TLS with both.
    `config` adds broker properties, and is read again at each start.
    """

    ready_line = b"Kafka Server started"

    def __init__(
        self,
        folder: Path | None = None,
        *,
        certificates: Certificates | None = None,
        users: dict[str, str] | None = None,
        config: dict[str, object] | None = None,
        java_options: tuple[str, ...] = QUICK_START,
    ) -> None:
        super().__init__(folder)
        self.certificates, self.users, self.config = certificates, users or {}, config or {}
        self.java_options = java_options
        self._protocols = {"OPEN": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        if certificates:
            self._protocols |= {"TLS": "SSL", "MUTUAL_TLS": "SSL"}
        if users:
            self._protocols |= {"SASL": "SASL_PLAINTEXT"} | ({"SASL_TLS": "SASL_SSL"} if certificates else {})
        self.listeners = {name: f"{HOST}:{free_port()}" for name in self._protocols} | {"OPEN": self.address}

    def prepare(self) -> list[str]:
        data = self.folder / "data"
        values = ONE_SMALL_BROKER | {"log.dirs": data} | self._network() | self._tls() | self._sasl() | self.config
        if not (data / "meta.properties").exists():
            self._format(values)
        elif not (data / ".kafka_cleanshutdown").exists():
            self._fence(values)
        return self._java("kafka.Kafka", self._write("server.properties", values))

    def _format(self, values: dict[str, object]) -> None:
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        options = [f"--cluster-id={cluster_id}", f"--config={self._write('server.properties', values)}"]
        for name, password in self.users.items():
            options += [f"--add-scram={mechanism}=[name={name},password={password}]" for mechanism in SCRAM_MECHANISMS]
        run(self._java("kafka.tools.StorageTool", "format", *options))

    def _fence(self, values: dict[str, object]) -> None:
        """Run the controller alone until it has noticed that the broker was killed.

        Otherwise the broker comes back as leader, resumes the commits that were under way, and is then fenced. Kafka
        4.4 takes their leaderless partitions for deleted ones and drops the commit markers, which blocks
        read_committed consumers. A cluster with replicas has no such moment.
        """
        alone = {name: value for name, value in values.items() if not name.startswith(("advertised.", "inter."))} | {
            "process.roles": "controller",
            "listeners": f"CONTROLLER://{self.listeners['CONTROLLER']}",
            "broker.session.timeout.ms": 1000,
        }
        command = self._java("kafka.Kafka", self._write("controller.properties", alone))
        command.insert(1, f"{LOGGER}.log.org.apache.kafka.controller=info")
        log = self.folder / "controller.log"
        with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as controller:
            try:
                wait_until(lambda: self.ready_line in log.read_bytes() or controller.poll(), "Kafka did not start")
                with contextlib.suppress(SetupError):  # a broker killed as it started is fenced already
                    wait_until(lambda: b"Fencing broker" in log.read_bytes(), "", 60)
                time.sleep(2)  # that line comes before the decision is on disk
            finally:
                controller.terminate()

    def _java(self, *arguments: str) -> list[str]:
        logging = ["defaultLogLevel=warn", "log.kafka.server.KafkaRaftServer=info", "showDateTime=true"]
        options = [*self.java_options, *(f"{LOGGER}.{option}" for option in logging)]
        return [program("java"), *options, "-cp", kafka_classpath(), *arguments]

    def _write(self, name: str, values: dict[str, object]) -> str:
        lines = "".join(f"{key}={value}\n" for key, value in values.items())
        (self.folder / name).write_text("".join(c if c.isascii() else _java_escape(c) for c in lines))
        return str(self.folder / name)

    def _network(self) -> dict[str, object]:
        listeners = ",".join(f"{name}://{address}" for name, address in self.listeners.items())
        return {
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in self._protocols.items()),
            "controller.quorum.voters": f"1@{self.listeners['CONTROLLER']}",
        }

    def _tls(self) -> dict[str, object]:
        if not self.certificates:
            return {}
        keystore = self.folder / "keystore.pem"
        keystore.write_text(self.certificates.server_key.read_text() + self.certificates.server.read_text())
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificates.ca,
            "listener.name.mutual_tls.ssl.client.auth": "required",
        }

    def _sasl(self) -> dict[str, object]:
        accounts = " ".join(f'user_{name}="{password}"' for name, password in self.users.items())
        modules = {"PLAIN": f"org.apache.kafka.common.security.plain.PlainLoginModule required {accounts};"}
        modules |= dict.fromkeys(SCRAM_MECHANISMS, "org.apache.kafka.common.security.scram.ScramLoginModule required;")
        values: dict[str, object] = {"sasl.enabled.mechanisms": ",".join(modules)} if self.users else {}
        for listener in self.listeners.keys() & {"SASL", "SASL_TLS"}:
            for mechanism, module in modules.items():
                values[f"listener.name.{listener}.{mechanism}.sasl.jaas.config".lower()] = module
        return values


def _java_escape(character: str) -> str:
    """Java reads a properties file as Latin-1, which would garble a path such as /home/José."""
    return "\\u" + character.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")
