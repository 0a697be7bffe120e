"""Keras 3 optimizers, unmodified. Importing this does not import Keras."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from typing import Any

from adaprops.backends.capabilities import Capability
from adaprops.backends.framework import Ask, Framework, Generator
from adaprops.backends.keras.backend import usable_backend
from adaprops.backends.optax import OPTAX
from adaprops.backends.pytorch import PYTORCH
from adaprops.backends.signatures import get_factory_target, wrapped_by
from adaprops.backends.spec import OptimizerSpec, Requirement, Requirements, Variant
from adaprops.backends.trainer import Group, Trainer
from adaprops.backends.workload import StepObserver, Workload
from adaprops.base.errors import UsageError

EAGER = Requirement("concrete values", {"jitted": False}, is_additive=False)

# The documented ways to step besides build(variables) and apply(grads, variables).
_CALL_FORMS = {
    "apply(grads) after build(variables)": "omit_variables",
    "apply_gradients(pairs)": "apply_gradients",
    "apply(grads, variables) with no build": "lazy_build",
}


class Keras(Framework):
    base = "keras:Optimizer"
    # Its operations round float64 to float32.
    dtypes = ("float32", "float16", "bfloat16")
    base_module = "keras.optimizers"
    base_names = ("SGD", "Adam")
    eager_options = {"jitted": False}  # noqa: RUF012
    has_devices = True
    generators = (*Framework.generators, Generator("keras:utils.set_random_seed"))
    optimizer_modules = (
        "keras.src.optimizers.",
        "keras.src.backend.jax.optimizer.",
        "keras.src.backend.torch.optimizers.",
    )

    @cached_property
    def trainer(self) -> type[Trainer]:  # type: ignore[override]
        from adaprops.backends.keras.trainer import KerasTrainer

        return KerasTrainer

    @cached_property
    def backend_name(self) -> str:
        from adaprops.backends.keras.library import keras

        return str(keras.backend.backend())

    @property
    def compiles(self) -> bool:  # type: ignore[override]
        return self.backend_name == "jax"

    def discovers(self, name: str, member: Any, ask: Ask) -> bool:
        steps = ("update_step", "_backend_update_step", "apply")
        return super().discovers(name, member, ask) and self.overrides(member, steps)

    def supplied(self, factory: Any) -> list[str]:
        return wrapped_by(factory)

    def importing(self) -> AbstractContextManager[None]:
        return usable_backend()

    @contextmanager
    def isolate_run(self, spec: OptimizerSpec, seed: int) -> Iterator[None]:
        from adaprops.backends.keras.library import global_state, keras

        with ExitStack() as undo:
            if self.backend_name == "jax":
                from adaprops.backends.jax_settings import x64

                undo.enter_context(x64(False, spec.device))
            else:
                undo.enter_context(keras.device(spec.device))
            if self.backend_name == "torch":
                from adaprops.backends.pytorch.host import isolate_torch

                undo.enter_context(isolate_torch(seed, cuda=spec.device.startswith("cuda")))
            # Made anew, the generator draws its seed from Python's, and names count from 0.
            for name in ("global_seed_generator", "object_name_uids"):
                before = global_state.get_global_attribute(name)
                undo.callback(global_state.set_global_attribute, name, before)
                global_state.set_global_attribute(name, None)
            yield

    def resolve_device(self, device: str) -> str:
        if self.backend_name == "jax":
            return OPTAX.resolve_device(device)
        if self.backend_name == "torch":
            return PYTORCH.resolve_device(device)
        raise UsageError(f"Keras is checked on device {device!r} only with JAX or PyTorch")

    def get_capabilities(self, spec: OptimizerSpec) -> Capability:
        capabilities = super().get_capabilities(spec) | Capability.FEATURES
        return capabilities if self.backend_name == "torch" else capabilities & ~Capability.MUTABLE

    def infer_requirements(self, spec: OptimizerSpec, error: BaseException) -> list[Requirement]:
        return [EAGER] if self.compiles else []

    def get_trainer_options(
        self, spec: OptimizerSpec, requirements: Requirements
    ) -> dict[str, Any]:
        from adaprops.backends.keras.building import get_build_options

        options = {"jitted": self.compiles} | super().get_trainer_options(spec, requirements)
        options = {k: v for k, v in options.items() if k not in ("features", "subclassed")}
        return options | get_build_options(spec)

    def construct_trainer(
        self, spec: OptimizerSpec, groups: Sequence[Group], requirements: Requirements
    ) -> Trainer:
        from adaprops.backends.keras.building import bind_factory, get_shared_jit

        options = self.get_trainer_options(spec, requirements)
        if options["jitted"]:
            options["jit"] = get_shared_jit(spec, tuple(value.shape for value in groups[0].values))
        trainer_class: Callable[..., Trainer] = self.trainer
        return trainer_class(bind_factory(spec), groups, spec.dtype, **options)

    def adapt_workload(self, spec: OptimizerSpec, workload: Workload) -> Workload:
        if self.backend_name == "torch":
            from adaprops.backends.pytorch.host import TensorWorkload

            return TensorWorkload(**vars(workload))
        return _JittedWorkload(workload, spec.dtype) if self._is_jitted(spec) else workload

    def list_variants(self, spec: OptimizerSpec) -> list[Variant]:
        variants = []
        if self.compiles:
            jitted = not self._is_jitted(spec)
            variants.append(Variant("jitted" if jitted else "eager", {}, {"jitted": jitted}))
        if self.backend_name == "torch":
            variants.append(Variant("stateless_apply", {}, {"stateless": True}))
            # Keras swaps its own classes for foreach code. Their subclasses run `update_step`.
            target = get_factory_target(spec.factory)
            if inspect.isclass(target) and type(target.__new__(target)) is not target:
                label = "update_step in place of foreach"
                variants.append(Variant(label, {}, {"subclassed": True}))
        for label, option in _CALL_FORMS.items():
            options = {option: True, "jitted": False}
            variants.append(Variant(label, {}, options, may_reject=False))
        return [*variants, *super().list_variants(spec)]

    def get_tracing_variant(self, spec: OptimizerSpec) -> OptimizerSpec:
        return spec.with_trainer_options({"traced": True}) if self._is_jitted(spec) else spec

    def get_environment(self) -> str:
        return f"KERAS_BACKEND={self.backend_name}"

    def _is_jitted(self, spec: OptimizerSpec) -> bool:
        default = self.compiles and EAGER not in spec.requirements
        return bool(spec.trainer_options.get("jitted", default))


KERAS = Keras()


class _JittedWorkload(Workload):
    """On arrays that are on the device already."""

    def __init__(self, plain: Workload, dtype: str) -> None:
        from adaprops.backends.jax_settings import on_device

        super().__init__(**vars(plain))
        guarded: Any = self.build([Group([self.start])])
        self._step = guarded.inner.compiled_step
        self._initial = on_device((guarded.inner.arrays, guarded.inner.slots))
        self._grads = [[on_device(grad).astype(dtype)] for grad in self.grads]

    def run(self, observe: StepObserver = iter) -> None:
        values, slots = self._initial
        for grads in observe(self._grads):
            values, slots = self._step(slots, grads, values)
        values[0].block_until_ready()

    def peak_bytes(self) -> int:
        from adaprops.backends.jax_settings import buffer_bytes

        values, slots = self._initial
        return super().peak_bytes() + buffer_bytes(self._step, slots, values, values)
