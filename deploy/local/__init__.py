"""Real Kafka and Redis servers on loopback, for the demo, the tests and the benchmarks. Standard library only."""

from deploy.local.certificates import Certificates, make_certificates
from deploy.local.kafka import Kafka
from deploy.local.process import free_port
from deploy.local.programs import SetupError
from deploy.local.redis import Redis, RedisCluster

__all__ = ["Certificates", "Kafka", "Redis", "RedisCluster", "SetupError", "free_port", "make_certificates"]
