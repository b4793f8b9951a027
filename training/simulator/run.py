"""Run a scenario."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import TOPICS, Topic
from churnwatch.training.simulator.output import Format, TopicFile, is_simulated
from churnwatch.training.simulator.scenario import Scenario
from churnwatch.training.simulator.truth import Truth
from churnwatch.training.simulator.world import Day, World


def simulate(scenario: Scenario, out: Path | None = None, file_format: Format = "jsonl") -> Truth:
    """Work out the truth, which takes five bytes a subscriber-day, and write the events if `out` is given."""
    world = World(scenario)
    truth = Truth(world)
    if out is None:
        for day in range(scenario.days):
            truth.observe(world.live(day))
    else:
        _write(world, out, file_format, truth.observe)
    return truth


def write_history(
    scenario: Scenario, out: Path, file_format: Format = "jsonl", on_day: Callable[[], object] = lambda: None
) -> dict[Topic, int]:
    """Write the events alone, and return how many each topic has."""
    return _write(World(scenario), out, file_format, lambda _: on_day())


def _write(world: World, out: Path, file_format: Format, on_day: Callable[[Day], object]) -> dict[Topic, int]:
    out.mkdir(parents=True, exist_ok=True)
    paths = {topic: out / f"{topic}.{file_format}" for topic in TOPICS}
    _check_folder(out, set(paths.values()))
    with ExitStack() as cleanup:
        files = {}
        for topic, path in paths.items():
            files[topic] = TopicFile(path)
            cleanup.callback(files[topic].discard)
        for number in range(world.scenario.days):
            day = world.live(number)
            for topic, table in day.tables.items():
                files[topic].add_day(table, world.scenario.midnight_s(number + 1))
            on_day(day)
        for file in files.values():
            file.finish()
    return {topic: file.events for topic, file in files.items()}


def _check_folder(out: Path, paths: set[Path]) -> None:
    """An earlier simulation may be replaced, and real records may not."""
    found = sorted(path for topic in TOPICS for path in out.glob(f"{topic}*"))
    for path in found:
        if path not in paths or not is_simulated(path):
            raise ChurnwatchError(f"{path} is already there, and would be lost or mixed in. Choose another --out.")
