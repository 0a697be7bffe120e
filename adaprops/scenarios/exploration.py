"""The search for options and shapes that run lines which no simpler scenario runs."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from adaprops.backends import Capability, OptimizerSpec, get_tracing_variant
from adaprops.scenarios import coverage
from adaprops.scenarios.edits import make_scenario, make_steps
from adaprops.scenarios.interpreter import Trajectory, run_scenario
from adaprops.scenarios.model import Options, Shape
from adaprops.scenarios.numbers import is_amount
from adaprops.scenarios.shapes import get_usual_shapes, is_affordable, list_large_shapes

_STEP_COUNT = 4  # past the first periods that integer options are given
_MAX_COMBINATION_COUNT = 160
_MAX_TRACED_COMBINATION_COUNT = 40  # tracing a compiled step costs hundreds of steps


@dataclass(frozen=True)
class Configuration:
    """Options, and a large shape in place of the usual ones."""

    options: Options
    shape: Shape | None = None
    runs_new_lines: bool = False
    is_distinct: bool = True  # it runs new lines, raises, or is a choice that changes the steps


def explore_configurations(
    spec: OptimizerSpec, option_values: Sequence[Options]
) -> list[Configuration]:
    """Return each of `option_values`, and the shapes and combinations that run new lines.

    A value that raises alone is returned with another one that makes it run, if there is one, as
    Nesterov's method needs momentum. The result depends on the code alone, and on no seed.
    """
    explorer = _Explorer(spec)
    explorer.visit({})
    singles = [explorer.visit(options) for options in option_values]
    singles += [
        completed
        for single in singles
        if single.options in explorer.raising
        if (completed := explorer.find_prerequisite(single.options, option_values))
    ]
    shapes = [explorer.visit({}, shape) for shape in list_large_shapes(spec)]
    shapes = [configuration for configuration in shapes if configuration.runs_new_lines]
    # A choice that does nothing alone may select among the paths that another option opens.
    changes = [
        single
        for single in singles
        if single.options not in explorer.raising
        and (single.runs_new_lines or not any(map(is_amount, single.options.values())))
    ]
    changes += shapes or [Configuration({}, shape) for shape in list_large_shapes(spec)[-2:-1]]
    return [*singles, *shapes, *explorer.combine(changes)]


class _Explorer:
    def __init__(self, spec: OptimizerSpec) -> None:
        self._spec = spec
        self._lines: set[coverage.Line] = set()
        self._default_run: Trajectory | None = None
        self.raising: list[Options] = []

    def visit(self, options: Options, shape: Shape | None = None) -> Configuration:
        shapes = get_usual_shapes(self._spec) if shape is None else (shape,)
        scenario = make_scenario(shapes, make_steps(_STEP_COUNT), options=options)
        tracing = get_tracing_variant(self._spec)
        with coverage.recording(self._spec) as seen:
            run = run_scenario(tracing, scenario)
        self._default_run = self._default_run or run
        if run.error and shape is None:
            self.raising.append(options)
        runs_new_lines = not seen.lines <= self._lines
        self._lines |= seen.lines
        is_inert = tracing is self._spec and not shape and run.equals(self._default_run)
        is_choice = not any(map(is_amount, options.values()))
        is_distinct = runs_new_lines or not run.is_complete or (is_choice and not is_inert)
        return Configuration(options, shape, runs_new_lines, is_distinct)

    def find_prerequisite(
        self, options: Options, others: Sequence[Options]
    ) -> Configuration | None:
        for other in others:
            if other not in self.raising and not other.keys() & options.keys():
                completed = self.visit({**other, **options})
                if completed.options not in self.raising:
                    return Configuration(completed.options, runs_new_lines=True)
        return None

    def combine(self, changes: Sequence[Configuration]) -> list[Configuration]:
        """Add each change to each configuration that ran new lines, the newest ones first."""
        compiles = Capability.COMPILES in self._spec.capabilities
        max_count = _MAX_TRACED_COMBINATION_COUNT if compiles else _MAX_COMBINATION_COUNT
        opening = [change for change in changes if change.runs_new_lines]
        pending = deque((base, change) for change in changes for base in opening)
        found: list[Configuration] = []
        visited: set[str] = set()
        while pending and len(visited) < max_count:
            base, change = pending.popleft()
            options, shape = {**base.options, **change.options}, base.shape or change.shape
            key = repr((sorted(options.items()), shape))
            overlaps = base.options.keys() & change.options.keys() or (base.shape and change.shape)
            if overlaps or key in visited:
                continue
            visited.add(key)
            if shape and not is_affordable(self._spec.varied(options), shape):
                continue
            if (combined := self.visit(options, shape)).runs_new_lines:
                found.append(combined)
                if options not in self.raising:
                    pending.extendleft((combined, other) for other in reversed(changes))
        return found
