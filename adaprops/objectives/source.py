"""A user's function, with any planted saddle, and its serialization."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from adaprops.base.errors import UsageError
from adaprops.base.imports import find_address, load_object
from adaprops.base.protocol import Array
from adaprops.base.shapes import Shapes, split_vector
from adaprops.objectives.validation import validate_array, validate_number, validate_shapes

if TYPE_CHECKING:
    from adaprops.objectives.derivatives import Derivatives

# Functions with no importable name, by key. Only this process can resolve the keys.
_UNNAMED: dict[str, Source] = {}
# The import spec and root directory of each importable function that this process has saved.
_NAMED: set[tuple[str, str]] = set()
_VALUE_TOLERANCE = 1e-7  # relative; values are saved to 9 significant figures
_CANCELLATION_TOLERANCE = 1e-9  # of the median value, and as small as its last saved figure


@dataclass(frozen=True)
class Source:
    function: Callable[..., Any]
    plant: dict[str, Any] | None = None  # the arguments of `_validate_and_plant`, as JSON
    shapes: Shapes | None = None  # if `function` and `grad` take a list of arrays
    grad: Callable[..., Any] | None = None

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def build_derivatives(self, point: Array) -> Derivatives:
        from adaprops.objectives.derivatives import Derivatives, GivenDerivatives  # autograd

        if not callable(self.function):
            raise UsageError(f"f must be a function of one array, not {self.function!r}")
        if self.grad is not None:
            return GivenDerivatives(
                self.flat_function, make_flat_grad(self.grad, self.shapes), point
            )
        function = self.flat_function
        return Derivatives(
            _validate_and_plant(function, **self.plant) if self.plant else function, point
        )

    @property
    def flat_function(self) -> Callable[..., Any]:
        return make_flat_function(self.function, self.shapes) if self.shapes else self.function

    def save(self, point: Array) -> dict[str, Any]:
        """Return JSON for `load`. An unnamed function is identified by its values near `point`."""
        function, grad = _save_function(self.function), _save_function(self.grad)
        if function and (grad or self.grad is None):
            shapes = {"shapes": [*map(list, self.shapes)]} if self.shapes else {}
            return function | {"plant": self.plant} | shapes | ({"grad": grad} if grad else {})
        values = _probe_values(self.flat_function, point)
        key = _compute_key(self.name, values)
        _UNNAMED[key] = self
        return {"unnamed": key, "values": _format_values(values), "plant": self.plant}

    @classmethod
    def load(cls, saved: dict[str, Any], point: Array) -> Source:
        if "unnamed" not in saved:
            shapes = validate_shapes(saved["shapes"], len(point)) if "shapes" in saved else None
            grad = _load_function(saved["grad"]) if "grad" in saved else None
            return cls(_load_function(saved), saved["plant"], shapes, grad)
        if saved["unnamed"] in _UNNAMED:
            return replace(_UNNAMED[saved["unnamed"]], plant=saved["plant"])
        # The key hashes exact floats, which another CPU or NumPy rounds differently.
        for candidate in reversed(_UNNAMED.values()):
            source = replace(candidate, plant=saved["plant"])
            if saved["unnamed"].startswith(f"{source.name} "):
                with suppress(Exception):  # it may be a function of another dimension
                    values = _probe_values(source.flat_function, point)
                    if _compute_key(source.name, values) == saved[
                        "unnamed"
                    ] or _matches_saved_values(values, saved["values"]):
                        return source
        raise UsageError(
            f"the objective's function ({saved['unnamed']}) has no importable name, so a file "
            "cannot rebuild it: pass the objective again with objectives=, or define the "
            "function at the top level of a module"
        )


def make_flat_function(function: Callable[..., Any], shapes: Shapes) -> Callable[[Any], Any]:
    return lambda x: function(split_vector(x, shapes))


def make_flat_grad(grad: Callable[..., Any], shapes: Shapes | None) -> Callable[[Array], Array]:
    def compute_gradient(x: Array) -> Array:
        returned = grad(split_vector(x.copy(), shapes)) if shapes else [grad(x.copy())]
        arrays = [np.asarray(array, float) for array in returned]
        if (actual := tuple(array.shape for array in arrays)) != (shapes or (x.shape,)):
            raise ValueError(f"grad returned shapes {actual}, expected {shapes or x.shape}")
        return np.concatenate(arrays, axis=None)

    return compute_gradient


def _save_function(function: Any) -> dict[str, Any] | None:
    if (address := find_address(function, function)) is None:
        return None
    root = Path(os.path.relpath(address.root)).as_posix()
    _NAMED.add((address.spec, root))
    return {"function": address.spec, "root": root}


def _load_function(saved: dict[str, Any]) -> Any:
    module, _, name = str(saved["function"]).rpartition(":")
    return load_object(module, name, Path(saved["root"]).resolve())


def has_only_loaded_functions(saved: Any) -> bool:
    """Return True if this process has already used every function that the JSON `saved` names."""
    if isinstance(saved, list):
        return all(map(has_only_loaded_functions, saved))
    if not isinstance(saved, dict):
        return True
    is_function = "function" in saved and "root" in saved
    if is_function and (str(saved["function"]), str(saved["root"])) not in _NAMED:
        return False
    return all(map(has_only_loaded_functions, saved.values()))


def contains_unnamed_function(saved: dict[str, Any]) -> bool:
    """Return True if the JSON `saved` contains a function that another process cannot import."""
    return '"unnamed": ' in json.dumps(saved)


@np.errstate(all="ignore")
def _probe_values(function: Callable[..., Any], point: Array) -> list[Any]:
    """Return the values at 48 fixed points, 1e-6 to 1e6 from `point`, with None for an error."""
    directions = np.random.default_rng(0).standard_normal((48, len(point)))
    values = []
    for probe in point + directions * np.geomspace(1e-6, 1e6, len(directions))[:, None]:
        try:
            values.append(np.asarray(function(probe)).tolist())
        except ArithmeticError, ValueError:  # outside the function's domain
            values.append(None)
    return values


def _compute_key(name: str, values: list[Any]) -> str:
    return f"{name} {hashlib.sha256(repr(values).encode()).hexdigest()[:16]}"


def _format_values(values: list[Any]) -> str:
    return " ".join(f"{np.nan if value is None else np.ravel(value)[0]:.9g}" for value in values)


def _matches_saved_values(values: list[Any], saved: str) -> bool:
    actual, expected = (
        np.array(text.split(), dtype=float) for text in (_format_values(values), saved)
    )
    # Near the point, cancellation may dominate, so the tolerance is relative to the median value.
    absolute_tolerance = _CANCELLATION_TOLERANCE * np.nanmedian(np.abs(expected))
    return bool(
        np.allclose(
            actual, expected, rtol=_VALUE_TOLERANCE, atol=absolute_tolerance, equal_nan=True
        )
    )


def _validate_and_plant(
    function: Callable[..., Any], at: list[float], spectrum: list[float], radius: float
) -> Callable[..., Any]:
    center = validate_array("at", at, None)
    Source(function).build_derivatives(center)  # raises if autograd cannot differentiate it
    validate_array("spectrum", spectrum, len(center))
    return plant_saddle(function, at, spectrum, validate_number("radius", radius))


def plant_saddle(
    function: Callable[..., Any], at: list[float], spectrum: list[float], radius: float
) -> Callable[..., Any]:
    """Return `function` plus a windowed quadratic that makes `at` a critical point.

    The Hessian there is diag(`spectrum`). The Gaussian window has width `radius`.
    """
    import autograd
    import autograd.numpy as anp

    center = np.array(at, float)
    gradient, hessian = autograd.grad(function)(center), autograd.hessian(function)(center)
    quadratic_term = (np.diag(spectrum) - (hessian + hessian.T) / 2) / 2
    exponent_factor = -0.5 / radius**2

    def compute_value(x: Any) -> Any:
        displacement = x - center
        window = anp.exp(exponent_factor * anp.dot(displacement, displacement))
        return function(x) + window * anp.dot(
            anp.dot(quadratic_term, displacement) - gradient, displacement
        )

    return compute_value
