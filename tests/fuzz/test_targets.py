"""The fuzzer's seeds, extreme values and a fixed set of damaged records, run without the fuzzer."""

import random
import re
import runpy
from pathlib import Path

import pytest

TARGETS = runpy.run_path(str(Path(__file__).with_name("targets.py")))["TARGETS"]
EXTREMES = [
    *(b"18446744073709551616", b"-9223372036854775809", b"9" * 400, b"1e308", b"1e999", b"-0.0", b"5e-324"),
    *(b'"\\ud800"', b'"\\u0000"', b'"9999-12-31T23:59:59-23:59"', b'"0001-01-01T00:00:00+23:59"'),
    *(b'"1970-01-01T00:00:00Z"', b"[]", b"{}", b"null"),
]


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds(name):
    target, seeds = TARGETS[name]
    for seed in seeds:
        target(seed)


@pytest.mark.parametrize("extreme", EXTREMES, ids=lambda value: value[:30].decode())
def test_an_extreme_value_in_each_field(extreme):
    target, seeds = TARGETS["decode"]
    for seed in seeds:
        for value in re.finditer(rb'(?<=":)("[^"]*"|[^,{}]+)', seed):
            target(seed[: value.start()] + extreme + seed[value.end() :])


def test_records_with_a_few_bytes_changed():
    target, seeds = TARGETS["decode"]
    chance = random.Random(1)
    for _ in range(2000):
        data = bytearray(chance.choice(seeds))
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(1, len(data))] = chance.choice(b'0189-+e."\\,:{}[]\n\0\xff')
        target(bytes(data))
