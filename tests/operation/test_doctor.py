import msgspec
from cluster import produce
from in_process import delete_records, redis_contents, run, story

from churnwatch.stream.kafka import create_topics, partition_counts
from deploy.local import free_port


def problems(settings, models):
    result = run(settings, "doctor", "--models", models)
    found = [line for line in result.stdout.splitlines() if line.startswith("problem")]
    assert result.exit_code == bool(found)
    return found


def test_a_sound_deployment_has_no_problem_and_nothing_is_changed(settings, models, drive):
    assert problems(settings, models) == []
    assert (settings.topic("cdr") in partition_counts(settings), redis_contents(settings)) == (False, {})
    drive().take(story(0, 40))
    said = run(settings, "doctor", "--models", models).stdout
    assert "cdr keeps records for 67 days" in said
    assert "The clock is at 2024-04-09. Records waiting: 0. Workers running: 0." in said


def test_every_problem_is_named_in_one_run(settings, models, own_redis):
    settings = msgspec.structs.replace(settings, redis=own_redis.url)
    own_redis.command("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    (models / "churn" / "model.onnx").write_bytes(b"damaged")
    create_topics(settings, [settings.topic("cdr"), settings.topic("churnwatch-facts")], 2, {})
    create_topics(settings, [settings.topic("accounts")], 2, {"cleanup.policy": "compact"})
    expected = ["checksum", "cleanup.policy to delete", "7 days, too few", "cleanup.policy to compact", "noeviction"]
    assert [words in line for words, line in zip(expected, problems(settings, models), strict=True)] == [True] * 5


def test_servers_that_are_down(settings, models):
    nowhere = f"127.0.0.1:{free_port()}"
    kafka, redis = problems(msgspec.structs.replace(settings, broker=nowhere, redis=nowhere), models)
    assert "Can't reach Kafka" in kafka and "Can't reach Redis" in redis


def test_records_deleted_before_they_were_read(settings, models, drive):
    cluster = drive().take(story(0, 5)).worker.cluster
    produce(settings, story(5, 6))
    delete_records(settings, cluster.ends([0]))
    (problem,) = problems(settings, models)
    assert "no longer has the next record of partition 0" in problem
