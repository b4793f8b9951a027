"""churnwatch beside its peers: one Kafka, the same records, features and model, and scores checked to be equal.

Needs Linux. For a million subscribers, allow 16 GB of memory and 30 GB of disk.
"""

import argparse
import functools
import signal
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from benchmarks import latency, worker
from benchmarks.load import Load, default_models
from benchmarks.peers import check, measure
from benchmarks.peers.report import LATENCY, Results
from benchmarks.peers.systems import PEERS, VARIANTS
from benchmarks.processes import servers
from churnwatch.features.settings import Settings

WORKERS = {"churnwatch": 1, "churnwatch-2": 2}
SYSTEMS = ("churnwatch", "kafka-streams", "quix", "faust", "faust.unbatched", "churnwatch-2", "floor")
SHAPES = ("uniform", "skewed")
_FASTEST = ("churnwatch", "kafka-streams")
_RECORDS_A_SECOND = 280_000


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("--subscribers", type=int, default=1_000_000)
    add("--seconds", type=float, default=60, help="timed for each system; 0 only checks the peers' scores (60)")
    add("--runs", type=int, default=3, help="of churnwatch and Kafka Streams on each shape, for medians (3)")
    add("--other-runs", type=int, default=1, help="of the other systems (1)")
    add("--shapes", nargs="+", choices=SHAPES, default=SHAPES, help="the first gives the JSON's events_per_second")
    add("--systems", nargs="+", choices=sorted({*SYSTEMS, *VARIANTS}), default=SYSTEMS, help="-2: two workers")
    add("--events", type=int, help="records of each shape, which churnwatch takes whole (280,000 x (seconds + 15))")
    add("--latency-seconds", type=float, default=60, help="for each system, once; 0 leaves latency out (60)")
    add("--latency-rate", type=int, default=1000, help="events a second (1000)")
    add("--prepare", action="store_true", help="only install the peers, train the models and build the seeds")
    add("--models", type=Path, help="a churn bundle or a models folder (the default models, trained once)")
    add("--out", type=Path, default=Path("build/bench.json"))
    options = parser.parse_args()
    warm_up_s = max(peer.tuning.get("warm_up_s", 0) for peer in PEERS.values())
    if not options.seconds:
        options.events, options.latency_seconds = options.events or check.PREFIX, 0
        options.systems = [system for system in options.systems if system not in (*WORKERS, "floor")]
    options.events = options.events or int(_RECORDS_A_SECOND * (options.seconds + warm_up_s))
    return options


def attempt(results: Results, what: str, action: Callable[[], Any]) -> Any:
    """One failure costs only its own figures."""
    print(f"{time.strftime('%X')} {what}", file=sys.stderr, flush=True)
    try:
        return action()
    except Exception as error:
        traceback.print_exc()
        results.fail(f"{what}: {type(error).__name__}: {error}")
        return None


def record(results: Results, shape: str, system: str, action: Callable[[], dict[str, float]]) -> None:
    if figures := attempt(results, f"{shape}: {system}", action):
        print("   ", ", ".join(f"{name} {figure:.6g}" for name, figure in figures.items()), file=sys.stderr)
        results.add(shape, system, figures)


def run_shape(shape: str, settings: Settings, options: argparse.Namespace, results: Results) -> None:
    load, models = Load(options.subscribers, skewed=shape == "skewed"), options.models
    settings = msgspec.structs.replace(settings, topic_prefix=f"{shape}.")
    load.produce(settings, options.events)

    @functools.cache
    def expected() -> check.Reference:
        return check.reference(load, settings, models, next(load.records(min(check.PREFIX, options.events)))[1])

    def run(system: str) -> dict[str, float]:
        if system in WORKERS:
            return worker.measure(load, settings, models, options.events, WORKERS[system])
        if system == "floor":
            return measure.floor(settings)
        peer, tuning = system.partition(".")[0], VARIANTS.get(system, {})
        return measure.throughput(peer, load, settings, models, expected(), options.seconds, **tuning)

    # Systems take turns, so that a slow spell of the machine falls on all of them.
    for turn in range(max(options.runs, options.other_runs)):
        for system in options.systems:
            if turn < (options.runs if system in _FASTEST else options.other_runs):
                record(results, shape, system, functools.partial(run, system))


def run_latency(settings: Settings, options: argparse.Namespace, results: Results) -> None:
    def run(system: str, rate: int) -> dict[str, float]:
        arguments = (Load(options.subscribers), settings, options.models, rate, options.latency_seconds)
        figures = measure.latency(system, *arguments) if system in PEERS else latency.measure(*arguments)
        if not figures["alerts"]:
            raise RuntimeError("No alert arrived.")
        return figures

    for system in options.systems:
        if system in ("churnwatch", *PEERS):
            record(results, LATENCY, system, functools.partial(run, system, options.latency_rate))
    if ours := results.medians(options.shapes[0]).get("churnwatch"):
        half = int(round(ours["events_per_second"] / 2, -3))
        record(results, LATENCY, "churnwatch, at half load", functools.partial(run, "churnwatch", half))


def main() -> int:
    options = parse_options()
    options.models = options.models or default_models()
    if options.prepare:
        for name in PEERS.keys() & {system.partition(".")[0] for system in options.systems}:
            PEERS[name].command()
            PEERS[name].seed(Load(options.subscribers), Settings().partitions)
        return 0
    results = Results(options.out, vars(options))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with servers() as settings:
            for shape in options.shapes:
                action = functools.partial(run_shape, shape, settings, options, results)
                attempt(results, f"{shape}: producing {options.events:,} records", action)
            if options.latency_seconds:
                run_latency(settings, options, results)
    except KeyboardInterrupt:
        results.fail("interrupted")
    print(results.markdown())
    return 1 if results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
