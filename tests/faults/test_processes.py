"""Faults that need real worker processes: kills, freezes, the group, and a broker that goes away."""

import signal
from pathlib import Path

import msgspec
import pytest
from cluster import produce, views, wait_for, wait_until_done
from feeds import account, by_time
from in_process import STORY, admin, assert_clean, lose_redis, run, story

from benchmarks.chaos.failover import failover_s
from benchmarks.chaos.run import run_chaos
from benchmarks.chaos.workers import COMMIT_STEPS
from churnwatch.training.simulator import Scenario, write_history
from deploy.local import Kafka, RedisCluster


def stop(*workers):
    for worker in workers:
        worker.send(signal.SIGTERM)
        assert worker.wait() == 0 and "Traceback" not in worker.log, worker.log


def finish(settings, worker):
    wait_until_done(settings)
    wait_for(lambda: worker.is_ready, "the worker to have every partition")
    stop(worker)


def test_a_kill_at_each_step_of_a_commit_and_in_a_rebuild_changes_nothing(settings, models, spawn):
    settings, sent, bad = msgspec.structs.replace(settings, partitions=1), story(0, 69), []
    produce(settings, sent)
    for day, step in enumerate(COMMIT_STEPS, 69):
        worker = spawn(settings)
        wait_until_done(settings)
        wait_for(lambda: worker.is_ready, "the worker")  # noqa: B023
        worker.set_trap(step)
        # The erasure brings on a snapshot, and the bad record makes sure of output.
        piece, bad = by_time(story(day, day + 1), [account(f"x{day}", day, "erase")]), [*bad, step.encode()]
        produce(settings, [*piece, ("cdr", "p0", bad[-1])])
        sent += piece
        assert (worker.wait(), worker.trap_is_set) == (-signal.SIGKILL, False), step

    lose_redis(settings)
    produce(settings, story(day + 1))
    worker = spawn(settings)
    worker.set_trap("rebuilding")
    assert worker.wait() == -signal.SIGKILL
    finish(settings, spawn(settings))
    assert_clean(settings, models, sent + story(day + 1), bad)


def test_a_worker_frozen_in_a_transaction_wakes_to_find_its_partition_gone(settings, models, spawn):
    settings = msgspec.structs.replace(settings, partitions=1)
    produce(settings, story(0, 69))
    frozen = spawn(settings)
    wait_until_done(settings)
    frozen.set_trap("offsets_added", signal.SIGSTOP)
    produce(settings, story(69, 75))
    wait_for(lambda: not frozen.trap_is_set, "the freeze")

    other = spawn(settings)
    wait_until_done(settings)
    frozen.send(signal.SIGCONT)
    produce(settings, story(75))
    wait_until_done(settings)
    wait_for(lambda: frozen.is_ready and other.is_ready, "two workers to be content with one partition")
    stop(other)
    wait_for(lambda: "churnwatch_subscribers{" in frozen.get("/metrics")[1], "the woken worker to take over")
    finish(settings, frozen)
    assert_clean(settings, models)


def test_the_group_rebalances_while_redis_is_stalled(settings, models, spawn, own_redis):
    settings = msgspec.structs.replace(settings, redis=f"{own_redis.url}?socket_timeout=300")
    client = admin(settings)

    def stable_members():
        group = client.describe_consumer_groups([settings.namespace])[settings.namespace].result()
        return group.state.name == "STABLE" and len(group.members)

    produce(settings, story(0, 69))
    leaving, staying = spawn(settings), spawn(settings)
    wait_until_done(settings)
    wait_for(lambda: stable_members() == 2, "both workers")
    own_redis.freeze()
    produce(settings, story(69))
    leaving.kill()
    wait_for(lambda: stable_members() == 1, "the rebalance", 25)
    own_redis.thaw()
    finish(settings, staying)
    assert_clean(settings, models)


def test_three_workers_on_a_redis_cluster_outlive_a_worker_and_a_node(settings, models, spawn):
    with RedisCluster() as cluster:
        settings = msgspec.structs.replace(settings, redis=cluster.url, partitions=6)
        produce(settings, story(0, 60))
        workers = [spawn(settings) for _ in range(3)]
        wait_for(lambda: all("Took" in worker.log and worker.is_ready for worker in workers), "three owners")
        wait_until_done(settings)
        assert failover_s(workers[0], workers[1:], settings.partitions) < 30  # about 8 on a machine with time to spare
        cluster.nodes[1].kill()
        produce(settings, story(60))
        wait_for(lambda: any("Redis failed" in worker.log for worker in workers), "the fault to be noticed")
        cluster.nodes[1].start()
        cluster.wait_ready()
        wait_until_done(settings)
        wait_for(lambda: run(settings, "verify").exit_code == 0, "the views to be current")
        stop(*workers[1:])
        assert all(int(node.command("DBSIZE")) for node in cluster.nodes)
        assert_clean(settings, models)
        assert not any(who in worker.log for worker in workers for who in ("dropper", "private", "faded"))
        assert run(settings, "doctor", "--models", models).exit_code == 0
        wait_for(lambda: run(settings, "reset").exit_code == 0, "the group to be empty")
        assert views(settings) == {}


@pytest.fixture
def own_kafka():
    with Kafka() as server:
        yield server


def test_a_broker_restart_with_a_jump_of_50_million_offsets(settings, models, spawn, own_kafka):
    settings = msgspec.structs.replace(settings, broker=own_kafka.address)
    produce(settings, story(0, 69))
    leaving, staying = spawn(settings), spawn(settings)
    wait_until_done(settings)
    wait_for(lambda: leaving.is_ready and staying.is_ready, "both workers")
    own_kafka.stop()
    wait_for(lambda: "Waiting for Kafka" in staying.log and not staying.is_ready, "the fault to be noticed")
    stop(leaving)
    Path(own_kafka.folder, "data", f"{settings.topic('cdr')}-0", f"{50_000_000:020}.log").touch()
    own_kafka.start()
    produce(settings, STORY[len(story(0, 69)) :])
    finish(settings, staying)
    assert_clean(settings, models)
    assert run(settings, "verify").exit_code == 0


def test_a_short_chaos_run(models, tmp_path):
    write_history(Scenario(subscribers=300, days=60, seed=1), tmp_path / "history", "parquet")
    result = run_chaos(tmp_path / "history", models, tmp_path, faults=10, seed=4)
    assert result.problems == []
    assert result.compared["retention"] > 20
