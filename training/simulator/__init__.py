"""A simulated operator, with the truth behind its events."""

from churnwatch.training.simulator.run import simulate, write_history
from churnwatch.training.simulator.scenario import Offer, Scenario, Shift
from churnwatch.training.simulator.truth import CAUSES, Truth

__all__ = ["CAUSES", "Offer", "Scenario", "Shift", "Truth", "simulate", "write_history"]
