"""The genetic algorithm that starts `iga-bp`'s network."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from churnwatch.training.methods.sample import Floats


class Rates(NamedTuple):
    """A probability is its first value for a poor individual at the start, and its second for the best at the end."""

    population: int
    crossover: tuple[float, float]
    mutation: tuple[float, float]


ADAPTIVE = Rates(100, (0.6, 0.3), (0.005, 0.001))
FIXED = Rates(30, (0.4, 0.4), (0.002, 0.002))


def evolve(
    errors_of: Callable[[Floats], Floats],
    genes: int,
    rates: Rates,
    generations: int,
    target_error: float,
    random: np.random.Generator,
) -> tuple[Floats, list[float]]:
    """The best chromosome in [-1, 1] found, and the lowest error after each generation."""
    size = rates.population
    population = random.uniform(-1, 1, (size, genes))
    history = []
    for generation in range(generations + 1):
        errors = np.maximum(errors_of(population), 1e-12)
        best = population[errors.argmin()]
        history.append(float(errors.min()))
        if errors.min() <= target_error:
            break
        parents = random.choice(size, size, p=(1 / errors) / (1 / errors).sum())
        settled = settledness(errors, generation / max(generations, 1))[parents]

        pairs = population[parents].reshape(size // 2, 2, genes)
        crosses = random.random(size // 2) < np.interp(settled.reshape(-1, 2).max(axis=1), [0, 1], rates.crossover)
        exchanged = random.random((size // 2, 1, genes)) * crosses[:, None, None]
        population = (pairs + exchanged * (pairs[:, ::-1] - pairs)).reshape(size, genes)

        mutates = random.random((size, genes)) < np.interp(settled, [0, 1], rates.mutation)[:, None]
        population[mutates] = random.uniform(-1, 1, mutates.sum())
        population[0] = best
    return best, history


def settledness(errors: Floats, progress: float) -> Floats:
    """From 0 to 1: half for how far an individual is ahead of the mean, and half for how late the generation is."""
    ahead = np.clip((errors.mean() - errors) / max(errors.mean() - errors.min(), 1e-12), 0, 1)
    return (ahead + progress) / 2
