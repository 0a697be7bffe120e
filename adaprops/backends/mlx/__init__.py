"""MLX optimizers, unmodified."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from adaprops.backends.devices import get_device_index, get_device_type
from adaprops.backends.framework import Ask, Framework, Generator
from adaprops.backends.signatures import wrapped_by
from adaprops.backends.spec import CPU, OptimizerSpec, Requirements, Variant
from adaprops.backends.trainer import Trainer
from adaprops.backends.workload import Workload
from adaprops.base.errors import UsageError


class Mlx(Framework):
    base = "mlx.optimizers:Optimizer"
    # Its float64 is for the CPU alone, and even there rates and step counts are float32.
    dtypes = ("float32", "float16", "bfloat16")
    base_module = "mlx.optimizers"
    base_names = ("SGD", "Adam")
    has_devices = True
    generators = (*Framework.generators, Generator("mlx.core:random.seed"))

    @cached_property
    def trainer(self) -> type[Trainer]:  # type: ignore[override]
        from adaprops.backends.mlx.trainer import MlxTrainer

        return MlxTrainer

    def discovers(self, name: str, member: Any, ask: Ask) -> bool:
        steps = ("apply_single", "apply_gradients", "update")
        return super().discovers(name, member, ask) and self.overrides(member, steps)

    def get_trainer_options(
        self, spec: OptimizerSpec, requirements: Requirements
    ) -> dict[str, Any]:
        options = super().get_trainer_options(spec, requirements) | self.get_base_options(spec)
        names = (name for name in spec.parameters if re.search("filter|predicate", name))
        if "second_base" in options and (name := next(names, None)):
            options["filter_argument"] = name
        return options

    def list_variants(self, spec: OptimizerSpec) -> list[Variant]:
        options = {"apply_gradients": True}
        variant = Variant("apply_gradients", {}, options, may_reject=False, same_draws=True)
        return [variant, *super().list_variants(spec)]

    def adapt_workload(self, spec: OptimizerSpec, workload: Workload) -> Workload:
        return _Workload(**vars(workload))

    def supplied(self, factory: Any) -> list[str]:
        return wrapped_by(factory)

    def resolve_device(self, device: str) -> str:
        import mlx.core as mx

        is_gpu = get_device_type(device) in ("gpu", "cuda", "mps", "metal")
        if not (is_gpu and mx.is_available(mx.Device(mx.gpu, get_device_index(device)))):
            raise UsageError(f"MLX cannot use device {device!r}: try 'cpu' or 'gpu'")
        return f"gpu:{get_device_index(device)}"

    @contextmanager
    def isolate_run(self, spec: OptimizerSpec, seed: int) -> Iterator[None]:
        import mlx.core as mx

        device = mx.Device(mx.cpu if spec.device == CPU else mx.gpu, get_device_index(spec.device))
        generator: Any = mx.random
        with mx.stream(device):
            high, low = generator.state[0].tolist()
            generator.seed(seed)
            try:
                yield
            finally:
                generator.seed(high << 32 | low)  # a key is the two halves of its seed


MLX = Mlx()


class _Workload(Workload):
    def peak_bytes(self) -> int:
        """tracemalloc does not see MLX's arrays."""
        import mlx.core as mx

        mx.reset_peak_memory()
        before = mx.get_active_memory()
        return super().peak_bytes() + max(0, int(mx.get_peak_memory() - before))
