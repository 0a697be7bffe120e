"""The checks that every trainer needs, so that a trainer holds only its framework's own calls."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np

from adaprops.backends.capabilities import has_own
from adaprops.backends.raising import raising_module
from adaprops.backends.spec import OptimizerSpec, Requirements
from adaprops.backends.state import dtype_name
from adaprops.backends.trainer import ClosureUse, Gradients, Group, Trainer
from adaprops.base.errors import (
    BuildError,
    OptimizerError,
    Undefined,
    UnsupportedInputError,
    UsageError,
    wrap_optimizer_errors,
)
from adaprops.base.progress import send_heartbeat
from adaprops.base.protocol import Array
from adaprops.base.scripting import opaque
from adaprops.objectives import Objective


class GuardedTrainer(Trainer):
    """Casts and copies what goes in and out, and raises every exception as an OptimizerError."""

    def __init__(
        self, spec: OptimizerSpec, groups: Sequence[Group], requirements: Requirements
    ) -> None:
        self.spec, self._requirements, self._class = spec, requirements, spec.backend.trainer
        self._casts = not self._class.converts_arrays
        self._passes_objective = self._class.reads_loss or not self._casts
        self._groups = [self._cast_group(group) for group in groups]
        self._shapes = [value.shape for group in groups for value in group.values]
        self.inner = self._construct(list(self._groups))

    @property
    def ended(self) -> bool:  # type: ignore[override]
        return self.inner.ended

    @property
    def saves_hyperparameters(self) -> bool:  # type: ignore[override]
        return self._class.saves_hyperparameters

    def values(self) -> list[Array]:
        values: list[Array] = self._call("values")
        if self._casts:
            with wrap_optimizer_errors("converting the result of values()"):
                values = [self.spec.rounded(np.asarray(value)) for value in values]
        if (shapes := [value.shape for value in values]) != self._shapes:
            raise OptimizerError(f"parameters of shapes {self._shapes} now have shapes {shapes}")
        return values

    def assign(self, values: Sequence[Array]) -> None:
        self._call("assign", [self._cast(value) for value in values] if self._casts else values)

    def step(self, grads: Gradients, objective: Objective | None = None) -> None:
        send_heartbeat()
        if self._passes_objective:
            self._call("step", self._cast_gradients(grads), objective)
        else:
            self._call("step", self._cast_gradients(grads))

    def step_by_closure(self, grads: Gradients) -> ClosureUse:
        send_heartbeat()
        use: ClosureUse = self._call("step_by_closure", self._cast_gradients(grads))
        return use

    def save(self) -> Any:
        return self._call("save")

    def load(self, checkpoint: Any) -> None:
        if self._casts:  # the optimizer may adopt its arrays, and it may be loaded again
            with suppress(Exception):
                checkpoint = copy.deepcopy(checkpoint)
        self._call("load", checkpoint)

    def export_state(self) -> Any:
        return self._call("export_state")

    def import_state(self, state: Any) -> None:
        self._call("import_state", state)

    def save_and_read(self) -> None:
        self._call("save_and_read")

    def updates_outside_step(self, grads: Gradients) -> bool:
        return bool(self._call("updates_outside_step", self._cast_gradients(grads)))

    def find_unloadable_key(self) -> str | None:
        key: str | None = self._call("find_unloadable_key")
        return key

    def fork(self) -> Self:
        twin = copy.copy(self)
        if has_own(self._class, "fork"):
            twin.inner = self._call("fork")
            return twin
        checkpoint, values = self.save(), iter(self.values())
        groups = [replace(g, values=[next(values) for _ in g.values]) for g in self._groups]
        twin.inner = self._construct(groups)
        twin.load(checkpoint)
        return twin

    def state(self) -> Iterable[Any]:
        return list(self._call("state"))

    def get_parameter_state(self, index: int) -> Mapping[str, Array]:
        state: Mapping[str, Array] = self._call("get_parameter_state", index)
        return copy_arrays(state) if self._casts else state

    def working_eps(self) -> float:
        return self.inner.working_eps() if has_own(self._class, "working_eps") else self.state_eps()

    def state_bytes(self) -> int | None:
        return self.inner.state_bytes()

    def staged(self, grads: Gradients) -> Callable[[], object]:
        send_heartbeat()
        step = self._call("staged", self._cast_gradients(grads))

        def take_step() -> object:
            try:
                return step()
            except Exception as error:
                raise self.wrap_error("step", error) from error

        return take_step

    def dtypes(self) -> list[str]:
        return [dtype_name(dtype) for dtype in self._call("dtypes")]

    def lent_gradients(self) -> list[tuple[Array, Array]]:
        return [(np.array(given), np.array(now)) for given, now in self._call("lent_gradients")]

    def overwrite_gradients(self, value: float) -> None:
        self._call("overwrite_gradients", value)

    def add_group(self, group: Group) -> None:
        self._call("add_group", group := self._cast_group(group))
        self._groups = [*self._groups, group]
        self._shapes = [*self._shapes, *(value.shape for value in group.values)]

    def group_settings(self) -> dict[str, Any]:
        return dict(self._call("group_settings"))

    def scale_rate(self, factor: float) -> None:
        self._call("scale_rate", factor)

    def set_hyperparameter(self, group_index: int, name: str, value: Any) -> None:
        self._call("set_hyperparameter", group_index, name, value)

    def loss_scale(self) -> float:
        return float(self._call("loss_scale"))

    def finish(self) -> None:
        self._call("finish")

    def _construct(self, groups: list[Group]) -> Trainer:
        try:
            return self.spec.backend.construct_trainer(self.spec, groups, self._requirements)
        except OptimizerError, Undefined, UsageError:
            raise
        except Exception as error:
            if _is_unsupported(error):
                raise UnsupportedInputError(str(error)) from error
            raise BuildError.wrapping("building the optimizer", error) from error

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            # From the class, since an adapter may well keep something in `self.state`.
            return getattr(self._class, method)(self.inner, *arguments)
        except OptimizerError:
            raise
        except Exception as error:
            raise self.wrap_error(method, error) from error

    def wrap_error(self, method: str, error: Exception) -> OptimizerError:
        if _is_unsupported(error):
            return UnsupportedInputError(str(error))
        action = self.spec.backend.method_descriptions.get(method, f"{method}()")
        return OptimizerError.wrapping(action, error)

    def _cast_gradients(self, grads: Gradients) -> Gradients:
        if not self._casts:
            return grads
        return [None if g is None else self._cast(g if self.spec.sign > 0 else -g) for g in grads]

    def _cast_group(self, group: Group) -> Group:
        if not self._casts:
            return group
        return replace(group, values=[self._cast(value) for value in group.values])

    def _cast(self, array: Array) -> Array:
        return self.spec.rounded(np.asarray(array, order="C"))


@opaque
def copy_arrays(arrays: Mapping[str, Any]) -> dict[str, Array]:
    return {name: np.array(value) for name, value in arrays.items()}


def _is_unsupported(error: Exception) -> bool:
    """A built-in trainer raises NotImplementedError for an input that it cannot pass on."""
    is_own = (raising_module(error) or "").startswith("adaprops.backends.")
    return is_own and isinstance(error, NotImplementedError)
