"""Hypothesis strategies for objectives, starts, problems and scenarios, usable under any @given."""

from adaprops.strategies.objective import matrix_objectives, objectives
from adaprops.strategies.practical import factorizations, linear_networks, saddle_chains
from adaprops.strategies.scenario import scenarios
from adaprops.strategies.start import problems, starts

__all__ = [
    "factorizations",
    "linear_networks",
    "matrix_objectives",
    "objectives",
    "problems",
    "saddle_chains",
    "scenarios",
    "starts",
]
