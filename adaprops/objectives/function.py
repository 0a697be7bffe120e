"""A user's own function as a landscape."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from adaprops.base.errors import UsageError
from adaprops.base.protocol import Array
from adaprops.objectives import estimation
from adaprops.objectives.landscape import ZERO_CURVATURE_RATIO, Landscape
from adaprops.objectives.source import Source
from adaprops.objectives.validation import MAX_DIM, validate_array, validate_number

_DIFFERENCE_STEP = 1e-7  # near the square root of epsilon, for a forward difference of gradients
_MAX_NEWTON_STEPS = 12  # convergence is quadratic, so a point that needs more is not near the orbit
_TRUST_RADIUS = 0.5  # half the distance from a saddle to a minimum
_STEP_TOLERANCE = 1e-12  # a smaller Newton step is close to rounding error
_RESIDUAL_TOLERANCE = 1e-10  # relative; allows for the rounding error of f and its gradient
_SMOOTHNESS_TOLERANCE = 1e-9  # relative; accepts an exact L despite rounding in the Hessian


class Function(Landscape):
    """F(y) = f(saddles[0] + length·y)/(scale·length). The arguments are in the units of f.

    Its saddles are those in `saddles`, and the orbits of critical points through them.
    If there are none, `start` replaces saddles[0] as the origin.
    """

    family = "function"

    def __init__(
        self,
        source: Source,
        saddles: ArrayLike,
        length: float,
        scale: float,
        smoothness: float,
        estimated: bool,
        infimum: float | None,
        start: ArrayLike | None = None,
    ) -> None:
        named_points = validate_array(
            "saddles", saddles if start is None else [start], None, None, limit=np.inf
        )
        self._origin, points = named_points[0], named_points if start is None else named_points[:0]
        self._length = validate_number("length", length)
        self._scale = validate_number("scale", scale)
        self._source, self._f = source, source.build_derivatives(self._origin)
        for point in points:
            estimation.require_saddle(self._f, point, self._length)
        self.dim = points.shape[1]
        self.smoothness = validate_number("smoothness", smoothness) * self._length / self._scale
        self.estimated = bool(estimated)  # whether `smoothness` is only an estimate
        self._saddles = (points - self._origin) / self._length
        self._named_values = self.value((named_points - self._origin) / self._length)
        self.saddle_floor = float(self._named_values.min()) if start is None else np.inf
        self.infimum = -np.inf
        if infimum is not None:
            infimum = validate_number("infimum", infimum, -np.inf)
            self.infimum = infimum / (self._scale * self._length)

        curvatures: Array = np.zeros((1, 1))  # above MAX_DIM there is a start, and no Hessian
        if len(points) or self.dim <= MAX_DIM:
            hessians = [self.hessian(y) for y in (named_points - self._origin) / self._length]
            curvatures = np.linalg.eigvalsh(hessians)
        self._indices = (curvatures < -ZERO_CURVATURE_RATIO * self.smoothness).sum(1)
        self._nullities = (np.abs(curvatures) <= ZERO_CURVATURE_RATIO * self.smoothness).sum(1)
        self._require_consistent(float(np.abs(curvatures).max()))
        source.save(self._origin)  # so that a file from an earlier process finds it
        self._json_fields = {
            "saddles": points.tolist(),
            "length": self._length,
            "scale": self._scale,
            "smoothness": float(smoothness),
            "estimated": self.estimated,
            "infimum": infimum,
        } | ({} if start is None else {"start": self._origin.tolist()})

    def value(self, y: Array) -> Array:
        return self._f.value(y * self._length + self._origin) / (self._scale * self._length)

    def grad(self, y: Array) -> Array:
        return self._f.grad(y * self._length + self._origin) / self._scale

    def hessian(self, y: Array) -> Array:
        return self._f.hessian(y * self._length + self._origin) * (self._length / self._scale)

    def nearest_saddle(self, y: Array) -> Array:
        self._require_saddle()
        points = np.atleast_2d(y)
        candidates = np.repeat(self._saddles[:, None], len(points), axis=1)
        for i in np.flatnonzero(self._nullities).tolist():
            self._project_onto_orbit(candidates[i], points, i)
        nearest = np.linalg.norm(candidates - points, axis=2).argmin(0)
        saddles: Array = candidates[nearest, np.arange(len(points))]
        return saddles.reshape(y.shape)

    def sample_saddle(self, rng: np.random.Generator, *, lowest: bool = False) -> Array:
        self._require_saddle()
        eligible = self._saddles[self._indices == self._indices.min()] if lowest else self._saddles
        saddle: Array = rng.choice(eligible)
        return saddle

    def sample_highest_saddle(self, rng: np.random.Generator) -> Array:
        self._require_saddle()
        saddle: Array = rng.choice(self._saddles[self._indices == self._indices.max()])
        return saddle

    def sample_far(self, rng: np.random.Generator) -> Array:
        direction = rng.standard_normal(self.dim)
        radius = (
            estimation.SADDLE_START_RADIUS if self.has_saddles else estimation.GIVEN_START_RADIUS
        )
        direction *= radius * rng.uniform(0.5, 1) / np.linalg.norm(direction)
        return self.sample_saddle(rng) + direction if self.has_saddles else direction

    def describe(self) -> str:
        count, kind = len(self._saddles), "named" if self._source.plant is None else "planted"
        saddles = (
            f"{count} {kind} saddles" if count > 1 else f"{'a' if count else 'no'} {kind} saddle"
        )
        return f"{self._source.name} with {saddles}" + (", L estimated" if self.estimated else "")

    def parameters(self) -> dict[str, Any]:
        return {"source": self._source.save(self._origin)} | self._json_fields

    @classmethod
    def from_parameters(cls, parameters: dict[str, Any]) -> Self:
        first = parameters.get("start") or parameters["saddles"][0]
        source = Source.load(parameters["source"], np.array(first, dtype=float))
        arguments: dict[str, Any] = {**parameters, "source": source}
        return cls(**arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        # An optimizer that holds its objective must pickle, and autograd's closures do not.
        return self.from_parameters, (self.parameters(),)

    def _project_onto_orbit(self, saddles: Array, points: Array, saddle_index: int) -> None:
        """Set each row of `saddles` to its point's projection onto the orbit, if that converges."""
        level, nullity = self._named_values[saddle_index], self._nullities[saddle_index]
        is_near_level = np.abs(self.value(points) - level) < self.smoothness / 2
        if not is_near_level.any():
            return
        projections = points[is_near_level]
        offsets = _DIFFERENCE_STEP * np.eye(self.dim + 1, self.dim, -1)
        with np.errstate(all="ignore"):
            for _ in range(_MAX_NEWTON_STEPS):  # excluding the directions along the orbit
                gradients = self.grad((projections[:, None] + offsets).reshape(-1, self.dim))
                gradients = np.nan_to_num(
                    gradients.reshape(len(projections), -1, self.dim), nan=1.0
                )
                hessians = (gradients[:, 1:] - gradients[:, :1]) / _DIFFERENCE_STEP
                curvatures, eigenvectors = np.linalg.eigh(hessians)
                is_transverse = np.abs(curvatures).argsort().argsort() >= nullity
                components = (gradients[:, :1] @ eigenvectors)[:, 0]
                steps = np.where(is_transverse & (curvatures != 0), components, 0)
                steps = (steps / np.where(steps, curvatures, 1)).clip(-_TRUST_RADIUS, _TRUST_RADIUS)
                projections = projections - (eigenvectors @ steps[..., None])[..., 0]
                if np.abs(steps).max() < _STEP_TOLERANCE:
                    break
        tolerance = _RESIDUAL_TOLERANCE * (self.smoothness + abs(level))
        has_converged = np.linalg.norm(self.grad(projections), axis=1) < tolerance
        has_converged &= np.abs(self.value(projections) - level) < tolerance
        has_converged &= curvatures[:, 0] < -10 * ZERO_CURVATURE_RATIO * self.smoothness
        saddles[np.flatnonzero(is_near_level)[has_converged]] = projections[has_converged]

    def _require_saddle(self) -> None:
        if not self.has_saddles:
            raise UsageError("this function has no named saddle: give from_function its saddles")

    def _require_consistent(self, largest_curvature: float) -> None:
        curvature_unit = self._scale / self._length
        if largest_curvature > self.smoothness * (1 + _SMOOTHNESS_TOLERANCE):
            raise UsageError(
                "smoothness must bound f's curvature, which is "
                f"{largest_curvature * curvature_unit:.4g} at a named point: "
                "raise it, or leave it out to have it estimated"
            )
        if self.has_saddles and not self._indices.all():
            raise UsageError(
                f"a saddle's negative curvature is under {ZERO_CURVATURE_RATIO:g} of f's "
                f"smoothness, {self.smoothness * curvature_unit:.4g}, so no run could leave it: "
                "rescale f's coordinates"
            )
        if self.infimum >= self._named_values.min():
            raise UsageError("infimum must be below f at every named point: lower or omit it")
