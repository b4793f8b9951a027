from churnwatch.stream.desk.shelf import Shelf
from churnwatch.stream.redis_client import connect


def test_a_flood_keeps_each_subscribers_newest_records_and_the_newest_overall(settings):
    redis, key, commands = connect(settings), f"{settings.namespace}:shelf", []
    shelf = Shelf(redis, key, commands, slots=2, most=2000)
    shelf.put([(who, who, b"%d" % who) for who in range(1, 3001)] + [(0, at, b"%d" % at) for at in (5000, 5001, 5002)])
    for command in commands:
        redis.execute_command(*command)
    assert sorted(map(int, redis.hvals(key))) == [*range(1103, 3001), 5001, 5002]
    assert set(redis.zrange(f"{key}:times", 0, -1)) == set(redis.hkeys(key))
