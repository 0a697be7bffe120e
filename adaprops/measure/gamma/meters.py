"""Choosing a way to obtain Γ_t. Each is for the case that the one before does not fit."""

from collections.abc import Callable, Iterator

from adaprops.backends import OptimizerSpec, build_stepper, cache_per_spec, isolate
from adaprops.base.errors import Undefined
from adaprops.measure.gamma.declared import DeclaredMeter, MomentumMeter
from adaprops.measure.gamma.flip import FlipMeter
from adaprops.measure.gamma.matrix import MatrixMeter
from adaprops.measure.gamma.meter import Meter
from adaprops.measure.gamma.null import NullMeter
from adaprops.measure.gamma.pilots import may_have_momentum, reads_only_sizes, remembers_smoothly
from adaprops.measure.gamma.ratio import RatioMeter
from adaprops.measure.gamma.readings import Mismatch, Unidentified
from adaprops.objectives import Problem

_MEASURING: dict[type[Meter], str] = {
    RatioMeter: "as step/gradient",
    FlipMeter: "by a sign flip",
    NullMeter: "by cancelling the momentum",
    MatrixMeter: "as a full matrix",
}


def by_first_meter[T](
    subject: OptimizerSpec,
    problem: Problem,
    use: Callable[[type[Meter]], T],
    *,
    measure: bool = False,
) -> T:
    """The result of `use` on the first kind of meter that fits. `measure` ignores a declared Γ.

    Raises Undefined if none fits, and Mismatch if the declared Γ is not the one used.
    """
    declaring = () if measure else _declaring(subject, problem)
    reasons = {}
    for kind in declaring or _measuring(subject):
        with isolate(subject, problem.seed):
            try:
                return use(kind)
            except (Unidentified, Mismatch) as reason:
                if isinstance(reason, Mismatch) and kind is declaring[-1]:
                    raise
                reasons[kind] = str(reason)
    if declaring:
        raise Undefined(f"Γ could not be identified: {reasons[declaring[-1]]}")
    lines = [f"{form}: {reasons[kind]}" for kind, form in _MEASURING.items()]
    raise Undefined("\n".join(["Γ could not be identified from outside", *lines]))


def _measuring(subject: OptimizerSpec) -> Iterator[type[Meter]]:
    ratio, flip, null, matrix = _MEASURING
    # Dual averaging stands still on a zero gradient too, yet its step/gradient is not its Γ.
    yield from (flip, ratio) if remembers_smoothly(subject) else (ratio, flip)
    # Faint gradients show Γ more exactly, where they leave the accumulator alone.
    yield from (matrix, null) if reads_only_sizes(subject) else (null, matrix)


@cache_per_spec
def _declaring(subject: OptimizerSpec, problem: Problem) -> tuple[type[Meter], ...]:
    objective, start = problem.objective, problem.starts[0]
    with isolate(subject, problem.seed):
        stepper = build_stepper(subject, start, objective)
        stepper.step(start, objective.grad(start))
        if stepper.declared() is None:
            return ()
    momentum = remembers_smoothly(subject) or may_have_momentum(subject, problem)
    return (DeclaredMeter, MomentumMeter) if momentum else (DeclaredMeter,)
