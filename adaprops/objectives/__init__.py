"""Objectives whose strict saddles are known."""

from adaprops.objectives.chain import Chain, saddle_chain
from adaprops.objectives.curved import Curved
from adaprops.objectives.custom import from_function, plant_saddle
from adaprops.objectives.factorized import Factorization, factorization
from adaprops.objectives.function import Function
from adaprops.objectives.landscape import Landscape
from adaprops.objectives.network import LinearNetwork, linear_network
from adaprops.objectives.objective import Objective
from adaprops.objectives.problem import Problem
from adaprops.objectives.quadratic import bowl
from adaprops.objectives.ring import Ring
from adaprops.objectives.wells import Wells

FAMILIES: dict[str, type[Landscape]] = {
    kind.family: kind
    for kind in (Wells, Ring, Curved, Factorization, LinearNetwork, Chain, Function)
}

__all__ = [
    "FAMILIES",
    "Curved",
    "Landscape",
    "Objective",
    "Problem",
    "Ring",
    "Wells",
    "bowl",
    "factorization",
    "from_function",
    "linear_network",
    "plant_saddle",
    "saddle_chain",
]
