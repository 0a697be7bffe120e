"""What every way of obtaining Γ_t has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import OptimizerError
from adaprops.base.protocol import Array
from adaprops.measure.batch import RunBatch
from adaprops.measure.branching import Branching
from adaprops.measure.gamma.readings import Mismatch, Readings, Unidentified, on_schedule
from adaprops.measure.rounding import eps_of
from adaprops.measure.traits import Traits
from adaprops.objectives import Problem


class Meter(ABC):
    """Steps a batch, and reads Γ_t off it."""

    how: ClassVar[str]
    linear: ClassVar[bool] = False  # whether a reading shows that the step is exactly −Γ_t·grad
    probes_per_octave: ClassVar[int] = 8

    invents: ClassVar[bool] = True  # whether a reading may come from a gradient that it made up

    def __init__(self, subject: OptimizerSpec, problem: Problem, *, real: bool = False) -> None:
        """With `real`, it invents none, and Γ is out of sight once the real steps are too small."""
        self.real = real
        self.searched: int | None = None  # the step at which it first searched the objective
        self.run = Branching(subject, problem)
        self.objective = problem.objective
        self.count = 0
        self.eps = Traits(subject, problem).working_eps
        self.extra_probes: set[int] = set()  # steps to probe besides the usual ones
        self._lost: Exception | None = None
        self._prepare(subject, problem)

    def step(self, x: Array, grad: Array) -> Array:
        self.count += 1
        probed = self._due(self.count) and self._lost is None
        moved = self._probed_step(x, grad) if probed else self._plain_step(x, grad)
        if self.run.searches and self.searched is None:
            self.searched = self.count
            # Whatever a probe made of this step, it was no fault of a declaration.
            self._lost = None if isinstance(self._lost, Mismatch) else self._lost
            self._attempt(self._allow_search)
        return moved

    def read(self) -> Readings:
        """The readings since the last call. Raises Unidentified or Mismatch."""
        if self._lost is not None:
            raise self._lost
        return self._collect()

    @property
    def source(self) -> str:
        return self.how + (", on real steps alone, as long as they show it" if self.real else "")

    def certifies(self, step: int) -> bool:
        """Whether the reading at this step was itself confirmed to be Γ."""
        return True

    @abstractmethod
    def _prepare(self, subject: OptimizerSpec, problem: Problem) -> None:
        """Set up the subclass's own state."""

    @abstractmethod
    def _collect(self) -> Readings: ...

    def _allow_search(self) -> None:
        """Raise Unidentified, unless Γ can be read although a step searches the objective."""
        raise Unidentified("it searches the objective, which a probing gradient would contradict")

    def _plain_step(self, x: Array, grad: Array) -> Array:
        return self.run.step(x, grad)

    def _before(self, x: Array, grad: Array) -> None:  # noqa: B027
        """Probe the optimizer that is about to take this step."""

    def _after(self, x: Array, grad: Array, moved: Array) -> None:  # noqa: B027
        """Probe the optimizer that has just taken this step."""

    def _probed_step(self, x: Array, grad: Array) -> Array:
        # A failed probe waits for `read`, since a fault in the real step matters more.
        self._attempt(self._before, x, grad)
        moved = self._plain_step(x, grad)
        self._note_precision(moved)
        self._attempt(self._after, x, grad, moved)
        return moved

    def _attempt(self, probe: Callable[..., None], *arrays: Array) -> None:
        try:
            if self._lost is None:
                probe(*arrays)
        except (Unidentified, Mismatch) as lost:
            self._lost = lost
        except OptimizerError as error:
            self._lost = Unidentified(f"on a probing gradient, {str(error).splitlines()[0]}")

    def _note_precision(self, array: Array, batch: RunBatch | None = None) -> None:
        self.eps = max(self.eps, eps_of(array))
        # Searching the state is slow, and its dtypes hardly ever change.
        if self.count.bit_count() == 1:
            self.eps = max(self.eps, (batch or self.run.batch).state_eps())

    def _due(self, step: int) -> bool:
        density = self.probes_per_octave if self.run.cheap else 2
        return on_schedule(step, density) or step in self.extra_probes
