"""One stuck start proves nothing, so its neighbours are tried too."""

from dataclasses import dataclass

import numpy as np

from adaprops.backends import OptimizerSpec, cache_per_spec
from adaprops.base.protocol import Array
from adaprops.measure.doublings import settles
from adaprops.measure.saddles import escape
from adaprops.measure.saddles.escape import Fate
from adaprops.measure.saddles.escape_run import EscapeRun, Escapes
from adaprops.objectives import Problem

_NEIGHBOURS = 4
_WIDE, _NARROW = 1e-6, 1e-9  # lengths
_FELL_IN = 1e-12  # a run that ends this close was drawn to the saddle, and not merely stopped


@dataclass(frozen=True)
class Trap:
    saddle: Array
    index: int
    distance: float  # from the saddle at the end, in lengths
    steps: int
    motion: str  # "frozen", "circling", "drawn in" or "slowing"
    neighbours: int  # that were trapped too
    radius: float  # their distance from the start, in lengths
    neighbour_steps: int  # for which they were followed
    dragged: bool  # it closes in although its gradient pushes it out, so something else pulls


@dataclass(frozen=True)
class TrapCriteria:
    """How far a run that looked stuck is followed, and what counts as a trap."""

    horizons: tuple[int, ...]
    since: int  # the step at which it looked stuck
    radius: float  # in lengths, within which rounding may hold a run
    # A decaying rate that suits the fitted problem may never finish a far longer one.
    may_creep: bool = False
    may_jitter: bool = False  # on the longest, any noise outweighs the gradient


def try_trap(subject: OptimizerSpec, problem: Problem, criteria: TrapCriteria) -> Trap | None:
    """The trap that holds the problem's one start through all the horizons, and its neighbours."""
    # With no batch, so that the narrowed counterexample is confirmed by these same long runs.
    return _trap(subject.unbatched(), problem, criteria)


@cache_per_spec
def _trap(subject: OptimizerSpec, problem: Problem, criteria: TrapCriteria) -> Trap | None:
    return _follow_up(subject, problem, criteria, EscapeRun(subject, problem))


@cache_per_spec
def late_trap(
    subject: OptimizerSpec, problem: Problem, criteria: TrapCriteria
) -> tuple[Escapes, Trap | None]:
    """The run from the problem's one start up to `criteria.since`, and any trap that it is in."""
    runs = (run := EscapeRun(subject, problem)).to(criteria.since)
    return runs, _follow_up(subject, problem, criteria, run) if Fate.STUCK in runs.fates else None


def _follow_up(
    subject: OptimizerSpec, problem: Problem, criteria: TrapCriteria, run: EscapeRun
) -> Trap | None:
    """As `try_trap`, from a run of that start that is under way."""
    horizons, radius, objective = criteria.horizons, criteria.radius, problem.objective
    # A run that comes in along the stable manifold is squeezed from the sides, so a trap of
    # ordinary size catches only a sliver of starts.
    spreads = [max(radius, _WIDE), *[_NARROW] * (radius <= _NARROW)]
    if all(_scattered(_crowd(subject, problem, spread, horizons[:1])[1]) for spread in spreads):
        return None
    for runs in (run.to(horizon, final=True) for horizon in horizons):
        if runs.divergence or runs.fates[0] is Fate.ESCAPED:
            return None
        path = runs.trail[:, 0].astype(float)
        out = escape.unstable_distance(objective, path)
        if runs.steps >= 2 * criteria.since and escape.grows(out, final=False):
            return None
    before, last = escape.growth_by_doubling(out)
    if runs.fates[0] is not Fate.STUCK or (last < 0 and escape.in_transit(objective, path)):
        return None
    # It still gains ground, if too slowly: as a rate of t^−1.7 or gentler does.
    creeps = not settles([before, last], ratio=0.6, floor=1e-3)
    if (criteria.may_creep and creeps) or (criteria.may_jitter and escape.jitters(out)):
        return None
    distance = float(escape.saddle_distance(objective, path[-1]))
    # A sliver that merely stops very close to the saddle is too small to matter.
    for spread in spreads[:1] if _FELL_IN < distance < _WIDE else spreads:
        if crowd := _held_crowd(subject, problem, horizons, spread):
            break
    else:
        return None
    saddle = objective.nearest_saddle(path[-1])
    unstable = objective.unstable_directions(saddle)
    motion = _motion(run.next_moves(), objective.length * distance, last)
    outward = (unstable @ (path[-1] - saddle)) @ unstable
    return Trap(
        saddle,
        len(unstable),
        distance,
        runs.steps,
        motion,
        len(crowd.rows(Fate.STUCK)) - 1,
        spread,
        crowd.steps,
        dragged=last < -0.05 and bool(run.response()[0] @ outward > 0),
    )


def _motion(moves: Array, distance: float, growth: float) -> str:
    travelled = np.linalg.norm(moves, axis=-1).sum()
    if distance == 0 or growth < -0.05:
        return "drawn in"
    if travelled == 0:
        return "frozen"
    return "circling" if travelled > 2 * np.linalg.norm(moves.sum(axis=0)) else "slowing"


@cache_per_spec
def _crowd(
    subject: OptimizerSpec, problem: Problem, radius: float, horizons: tuple[int, ...]
) -> tuple[EscapeRun, Escapes]:
    """Runs from the start and from random neighbours `radius` lengths away, to the last horizon."""
    if len(horizons) > 1:
        run, _ = _crowd(subject, problem, radius, horizons[:-1])
    else:
        offsets = np.random.default_rng(problem.seed).normal(
            size=(_NEIGHBOURS, problem.objective.dim)
        )
        offsets *= (
            radius * problem.objective.length / np.linalg.norm(offsets, axis=1, keepdims=True)
        )
        crowd = problem.starting_at(np.vstack([problem.starts, problem.starts + offsets]))
        run = EscapeRun(subject, crowd)
    return run, run.to(horizons[-1], final=True)


def _scattered(runs: Escapes) -> bool:
    return bool(runs.divergence) or len(runs.rows(Fate.ESCAPED)) > 1


def _held_crowd(
    subject: OptimizerSpec, problem: Problem, horizons: tuple[int, ...], radius: float
) -> Escapes | None:
    """The crowd's runs, once most of them are seen to be stuck."""
    objective = problem.objective
    for count in range(1, len(horizons) + 1):
        if _scattered(runs := _crowd(subject, problem, radius, horizons[:count])[1]):
            return None
        stuck = runs.rows(Fate.STUCK)
        if 0 not in stuck or len(stuck) < _NEIGHBOURS:
            continue
        # Slow runs that slide in along a bent stable manifold look stuck, yet they drift apart.
        end, gaps = runs.trail[-1, 0].astype(float), runs.trail[:, stuck[1:]] - runs.trail[:, :1]
        apart = escape.unstable_size(objective, end, gaps).max(axis=1)
        # The start is known to stay. Neighbours that keep with it need not be followed as far.
        together = runs.steps == horizons[-1] or escape.growth_by_doubling(apart)[1] <= 1e-3
        if together and not escape.grows(apart, final=True):
            return runs
    return None
