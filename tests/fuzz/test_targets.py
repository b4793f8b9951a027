"""The fuzzer's seeds and findings, and a fixed set of damaged records, run without the fuzzer."""

import random
import runpy
from pathlib import Path

import pytest

TARGETS = runpy.run_path(str(Path(__file__).with_name("targets.py")))["TARGETS"]
FINDINGS = {"decode": [], "readers": []}


@pytest.mark.parametrize(
    ("name", "data"), [(name, data) for name, (_, seeds) in TARGETS.items() for data in seeds + FINDINGS[name]]
)
def test_seeds_and_findings(name, data):
    TARGETS[name][0](data)


def test_records_with_a_few_bytes_changed():
    target, seeds = TARGETS["decode"]
    chance = random.Random(1)
    for _ in range(2000):
        data = bytearray(chance.choice(seeds))
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(1, len(data))] = chance.choice(b'0189-+e."\\,:{}[]\n\0\xff')
        target(bytes(data))
