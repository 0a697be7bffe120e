"""The stable manifold of a saddle of index 1, as a graph over its stable directions."""

from contextlib import suppress
from typing import Any

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import OptimizerError
from adaprops.base.protocol import Array
from adaprops.cases import show
from adaprops.measure import pictures
from adaprops.measure.saddles.edge import Edge, narrow
from adaprops.measure.saddles.escape import Fate
from adaprops.measure.saddles.escape_run import EscapeRun
from adaprops.measure.traits import Traits
from adaprops.objectives import Problem

_SPAN = 1.5  # lengths to either side of a foot, between which the manifold is sought


class NoEdge(Exception):
    """The search found no manifold above a foot. The message says why."""


def edge_above(
    subject: OptimizerSpec,
    problem: Problem,
    saddle: Array,
    foot: Array,
    *,
    width: float,
    steps: int,
) -> Edge:
    """Two starts, at most `width` apart along the unstable direction, that part at the saddle."""
    objective = problem.objective

    def trails_of(starts: Array) -> Array:
        runs = EscapeRun(subject, problem.starting_at(starts)).to(steps)
        if runs.divergence:
            raise NoEdge(f"{runs.divergence}: lower the learning rate")
        if any(fate is not Fate.ESCAPED for fate in runs.fates):
            raise NoEdge(
                f"a run was still beside a saddle after {runs.steps} steps: raise `steps` or the "
                "learning rate, or see whether the optimizer passes avoids_saddles"
            )
        return runs.trail

    half = _SPAN * objective.length * objective.unstable_directions(saddle)[0]
    cuts = 31 if Traits(subject, problem).batches else 1
    rng = np.random.default_rng(problem.seed)
    edge = narrow(
        Edge(foot - half, foot + half), saddle, trails_of, width=width, cuts=cuts, rng=rng
    )
    if edge is None:
        raise NoEdge(
            f"every start within {_SPAN * objective.length:.3g} of {show(foot)}, along the "
            "unstable direction, runs to the same side: stay closer to the saddle, or raise "
            "`steps` or the learning rate"
        )
    return edge


def manifold_picture(subject: OptimizerSpec, problem: Problem, saddle: Array) -> dict[str, Any]:
    """The manifold's trace in the plane of the plot, and runs from either side of its two ends."""
    objective, edges = problem.objective, []
    plane = pictures.saddle_plane(objective, saddle)
    width = objective.length * max(5e-3, Traits(subject, problem).rounding_radius)
    if objective.dim > 1 and len(objective.unstable_directions(saddle)) == 1:
        for along in np.linspace(-2, 2, 8) * objective.length:
            # The verdict stands, and the picture shows as much as was found.
            with suppress(NoEdge, OptimizerError):
                foot = saddle + along * plane[0]
                edges.append(edge_above(subject, problem, saddle, foot, width=width, steps=512))
    feet = np.array([(edge.low + edge.high) / 2 for edge in edges]).reshape(-1, objective.dim)
    aside = 0.02 * objective.length * plane[1]
    ends = feet[[0, -1]] if edges else saddle[None]
    beside = problem.starting_at(np.vstack([ends - aside, ends + aside]))
    picture = pictures.trajectories(
        objective, saddle, pictures.paths_from(subject, beside, 256), stuck=False
    )
    return picture | {"manifold": pictures.numbers((feet - saddle) @ plane.T / objective.length, 4)}
