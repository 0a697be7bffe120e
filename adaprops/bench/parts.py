"""The parts of a benchmark: what each measures for one optimizer, and a report of the method."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from adaprops.backends import OptimizerSpec
from adaprops.base.imports import Address
from adaprops.bench.cost.models import Shape, count_parameters, get_model_shapes
from adaprops.bench.cost.timing import measure_cost
from adaprops.bench.measuring import prepare_timing
from adaprops.bench.ranking import escapes, goals, statistics, sweep, trials, tuning
from adaprops.bench.ranking.instances import Instance, build_instances
from adaprops.bench.ranking.learning_rates import get_lr_argument
from adaprops.bench.suite import Suite
from adaprops.bench.training import study
from adaprops.bench.training.models import BUILDERS
from adaprops.bench.training.task import TrainingTask, load_task
from adaprops.measure.first_step import take_first_step
from adaprops.project.selection import load_objectives
from adaprops.targets import load_target

PARTS = ("compare", "noise", "saddles", "cost", "small", "train")
DEFAULT_PARTS = PARTS[:-1]
NOISE_LEVELS = (0.1, 0.3, 1.0)
# Rough seconds of one measurement, for an optimizer between AdaDiag and torch's Adam in speed.
# They weight the progress, and give the first estimate of the remaining time.
_TYPICAL_SECONDS = {
    "quick": {"compare": 1.2, "noise": 2, "saddles": 0.6, "cost": 0.5, "small": 2, "train": 7},
    "default": {"compare": 5, "noise": 3, "saddles": 0.6, "cost": 2, "small": 2, "train": 10},
    "thorough": {"compare": 20, "noise": 12, "saddles": 0.6, "cost": 2, "small": 2, "train": 18},
}


@dataclass(frozen=True)
class Design:
    """The benchmark settings that are the same for every optimizer."""

    parts: tuple[str, ...]
    profile: str = "default"
    seed: int = 0
    objectives: Address | None = None
    shapes: tuple[Shape, ...] = ()
    tasks: tuple[Address, ...] = ()  # the user's, in place of the built-in ones

    def list_instances(self, *, noisy: bool) -> list[Instance]:
        user_objectives = None if self.objectives is None else load_objectives(self.objectives)
        return build_instances(self.profile, self.seed, user_objectives, noisy=noisy)

    def list_task_names(self) -> list[str]:
        """The names appear in Markdown headings, so a path loses any markup characters."""
        specs = (re.sub(r"[^\w.:/]", "-", address.spec) for address in self.tasks)
        return [f"task {spec}" for spec in specs] or list(BUILDERS)

    def load_task(self, name: str) -> TrainingTask:
        if not self.tasks:
            return BUILDERS[name]()
        return load_task(self.tasks[self.list_task_names().index(name)])

    def list_measurements(self, *parts: str) -> list[Measurement]:
        """Return the measurements of those `parts` that this design includes."""
        variants: dict[str, Any] = {
            "noise": NOISE_LEVELS,
            "cost": get_model_shapes(self.profile, self.shapes),
            "train": self.list_task_names(),
        }
        requested = (part for part in parts if part in self.parts)
        return [
            Measurement(part, variant)
            for part in requested
            for variant in variants.get(part, [None])
        ]

    def estimate_seconds(self, measurement: Measurement) -> float:
        return _TYPICAL_SECONDS[self.profile][measurement.part]

    def describe_method(self) -> dict[str, Any]:
        """Return the JSON from which a report explains how its figures were obtained."""
        has_comparison = {"compare", "noise"} & set(self.parts)
        instances = self.list_instances(noisy=False) if has_comparison else []
        return {
            "parts": list(self.parts),
            "objectives": self.objectives and self.objectives.spec,
            "problems": [instance.to_json() for instance in instances],
            "noisy_problems": len(self.list_instances(noisy=True)) if has_comparison else 0,
            "starts": trials.START_COUNT,
            "budget": goals.BUDGET,
            "unsolved_steps": statistics.UNSOLVED_PENALTY * goals.BUDGET,
            "fall": goals.LOSS_REDUCTION,
            "noisy_fall": goals.NOISY_LOSS_REDUCTION,
            "offset": goals.SADDLE_DISTANCE,
            "stay": sweep.HOLD_STEPS,
            "works": tuning.MAX_STEP_RATIO,
            "saddles": {"budget": escapes.BUDGET, "radius": escapes.RADIUS}
            | escapes.DEFAULT_SADDLE,
            "models": {
                name: {"tensors": len(shapes), "parameters": count_parameters(shapes)}
                for name, shapes in get_model_shapes(self.profile, self.shapes).items()
            },
        } | ({"train": self._describe_training()} if "train" in self.parts else {})

    def _describe_training(self) -> dict[str, Any]:
        tasks = {name: self.load_task(name) for name in self.list_task_names()}
        return study.describe_method(tasks, self.profile)


@dataclass(frozen=True)
class Measurement:
    """What a worker measures in one call."""

    part: str
    variant: Any = None  # a level of noise, or the name of a model or a task

    def __str__(self) -> str:
        return self.part if self.variant is None else f"{self.part} ({self.variant})"

    def measure(self, design: Design, address: Address) -> dict[str, Any]:
        suite = _load_suite(address)
        with suite.running():
            take_first_step(suite.spec)
            return self._measure_part(design, suite.spec)

    def store_result(self, measured: dict[str, Any], result: dict[str, Any]) -> None:
        """Insert `measured`, the output of `measure`, into the optimizer's JSON `result`."""
        if self.part == "compare":
            result |= measured
        elif self.part == "noise":
            result.setdefault("noise", []).append({"level": self.variant} | measured)
        elif self.part in ("cost", "train"):
            result.setdefault(self.part, {})[self.variant] = measured
        else:
            result[self.part] = measured

    def _measure_part(self, design: Design, spec: OptimizerSpec) -> dict[str, Any]:
        if self.part == "cost":
            return measure_cost(spec, get_model_shapes(design.profile, design.shapes)[self.variant])
        if self.part == "train":
            task = design.load_task(self.variant)
            return study.study_task(spec, task, design.profile, design.seed)
        if self.part == "saddles":
            return escapes.measure_escapes(spec, design.seed)
        noise = self.variant or 0.0
        measured = trials.run_comparison(spec, design.list_instances(noisy=bool(noise)), noise)
        return measured | {"rate_argument": get_lr_argument(spec)}


@cache
def _load_suite(address: Address) -> Suite:
    """Cached per worker, so that its measurements share compiled functions."""
    prepare_timing([address])
    return Suite(load_target(address.spec, root=address.root))
