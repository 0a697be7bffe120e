"""The data behind the plots in a report, as plain JSON."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from adaprops.backends import OptimizerSpec, isolate
from adaprops.base.errors import OptimizerError, Undefined
from adaprops.base.protocol import Array
from adaprops.measure.batch import RunBatch
from adaprops.measure.gamma.history import read_along
from adaprops.measure.gamma.trace import GammaTrace
from adaprops.measure.run import Move, Run, positions
from adaprops.measure.saddles.escape import NEAR, saddle_distance
from adaprops.objectives import Objective, Problem

_GRID = np.linspace(-3, 3, 25)


def numbers(values: Any, figures: int = 6) -> Any:
    """Nested lists of rounded numbers, with null for any that is not finite."""
    if np.ndim(values):
        return [numbers(value, figures) for value in values]
    return float(f"{values:.{figures}g}") if np.isfinite(values) else None


def series(
    title: str, y_label: str, lines: dict[str, tuple[Any, Any]], caption: str, x: str = "step"
) -> dict[str, Any]:
    """Evidence for a plot on logarithmic axes, from each line's label, x and y."""
    drawn = [{"label": key, "x": numbers(a), "y": numbers(b)} for key, (a, b) in lines.items()]
    axes = {"x_label": x, "y_label": y_label, "log_x": True, "log_y": True}
    return {"series": {"title": title, "lines": drawn, "caption": caption} | axes}


def spectrum(
    trace: GammaTrace, row: int, horizon: int, violation: int | None = None
) -> dict[str, Any]:
    # A step with an entry out of sight is left out, since sorting would shift the other lines.
    steps = sorted(
        step
        for step, values in trace.spectra.items()
        if step <= horizon and not np.isnan(values[row]).any()
    )
    values = [numbers(np.sort(trace.spectra[step][row]), 8) for step in steps]
    return {
        "preconditioner": trace.meter.source,
        "spectrum": {"steps": steps, "eigenvalues": values, "violation": violation},
    }


def unsettled(trace: GammaTrace, row: int, horizon: int, *, vanished: bool) -> dict[str, Any]:
    """The spectrum, marked where Γ was first seen at 0, or else at the judged doublings."""
    evidence = spectrum(trace, row, horizon)
    plot = evidence["spectrum"]
    readings = zip(plot["steps"], plot["eigenvalues"], strict=True)
    zeros = [step for step, values in readings if vanished and (values[0] or 0) <= 0]
    plot |= {"zero": zeros[0]} if zeros else {"doublings": [horizon // k for k in (8, 4, 2, 1)]}
    return evidence


def saddle_plane(objective: Objective, saddle: Array) -> Array:
    """Two rows: the saddle's most stable direction, and its most unstable."""
    directions = np.linalg.eigh(objective.hessian(saddle)).eigenvectors.T
    return directions[[-1, 0]]


def trajectories(
    objective: Objective, saddle: Array, paths: Sequence[Array], stuck: bool
) -> dict[str, Any]:
    plane = saddle_plane(objective, saddle)
    grid = np.stack(np.meshgrid(_GRID, _GRID), axis=-1).reshape(-1, 2)
    values = objective.value(saddle + objective.length * grid @ plane)
    drawn = [
        {"points": numbers((path - saddle) @ plane.T / objective.length, 4), "stuck": stuck}
        for path in paths
    ]
    return {
        "stable": numbers(_GRID),
        "unstable": numbers(_GRID),
        "values": numbers(values.reshape(len(_GRID), -1), 4),
        "paths": drawn,
    }


def paths_from(subject: OptimizerSpec, problem: Problem, steps: int) -> list[Array]:
    """Each start's path, at every early step and fewer later ones."""
    kept = np.unique(np.geomspace(1, steps + 1, 80).astype(int)) - 1
    path = _positions(subject, problem, steps)
    return list(path[kept[kept < len(path)]].swapaxes(0, 1))


def escape_times(
    subject: OptimizerSpec, problem: Problem, saddle: Array, steps: int
) -> dict[str, Any]:
    """Steps to leave from several distances, and the growth that Γ and the Hessian predict."""
    objective = problem.objective
    distances = 10.0 ** -np.arange(1, 7)
    outward = objective.length * objective.unstable_directions(saddle)[0]
    beside = problem.starting_at(saddle + distances[:, None] * outward)
    path = _positions(subject, beside, steps)
    away = saddle_distance(objective, path.reshape(-1, objective.dim)) > NEAR
    left = away.reshape(len(path), -1)
    seen = left.any(axis=0)
    return {
        "distances": numbers(distances[seen]),
        "steps": left.argmax(axis=0)[seen].tolist(),
        "radius": NEAR,
        "growth": _growth(subject, beside.starting_at(beside.starts[-1]), saddle),
    }


def _growth(subject: OptimizerSpec, problem: Problem, saddle: Array) -> float | None:
    """1 + |λ_min(ΓH)|, if the step is Γ·grad and Γ stands still beside the saddle."""
    objective = problem.objective
    try:
        gammas = read_along(subject, problem, objective.grad(problem.starts).repeat(4, axis=0))
    except Undefined, OptimizerError:
        return None
    hessian, unit = objective.hessian(saddle), np.eye(objective.dim)
    readings = (np.asarray(gammas[i]) for i in (0, -1))
    # Only the unstable direction counts: along the others, a huge Γ may hide that it moves.
    first, last = (
        np.linalg.eigvals(np.nan_to_num(g if g.ndim == 2 else g * unit) @ hessian).real.min()
        for g in readings
    )
    still = gammas.linear and last < 0 and abs(first - last) <= 0.01 * -last
    return float(1 - last) if still else None


def _positions(subject: OptimizerSpec, problem: Problem, steps: int) -> Array:
    start, moves = subject.rounded(problem.starts), list[Move]()
    # The verdict stands, and the picture shows the run as far as it went.
    with isolate(subject, problem.seed), suppress(OptimizerError):
        step = RunBatch(subject, problem).step
        Run(step, start, problem.objective.grad, moves.append).take(steps)
    return np.array([start, *positions(moves)])
