"""A landscape, rotated, translated and scaled."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from adaprops.base.errors import UsageError
from adaprops.base.formatting import format_count
from adaprops.base.protocol import Array
from adaprops.base.shapes import Layout, Shapes, format_shapes
from adaprops.objectives.landscape import ZERO_CURVATURE_RATIO, Landscape
from adaprops.objectives.tiles import TiledConstants
from adaprops.objectives.validation import validate_array, validate_number, validate_shapes

_ORTHOGONALITY_TOLERANCE = 1e-12  # above the rounding error of a float64 QR in 1024 dimensions


@dataclass(frozen=True, eq=False)
class Objective:
    """f(x) = scale·length·F(y), where F is the landscape and y = rotation·(x/length − offset).

    Args:
        landscape: F, a function of a flat vector of d elements.
        rotation: An orthogonal (d, d) matrix, or None for the identity.
        offset: A vector of d elements, in units of `length`, or None for 0.
        scale: The typical gradient norm, above 0.
        length: The typical distance from a saddle to a minimum, in units of x, above 0.
        shapes: The shapes of the parameters as which an optimizer receives x, with d elements
            in total. With None it receives the flat vector.
    """

    landscape: Landscape
    rotation: Array | None = None
    offset: Array | None = None
    scale: float = 1.0
    length: float = 1.0
    shapes: Shapes | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.landscape, Landscape):
            raise UsageError(
                f"Objective takes a Landscape, not {self.landscape!r}: for a function of your "
                "own, use adaprops.objectives.from_function"
            )
        set_field = partial(object.__setattr__, self)
        set_field("scale", validate_number("scale", self.scale))
        set_field("length", validate_number("length", self.length))
        if self.shapes is not None:
            set_field("shapes", validate_shapes(self.shapes, self.dim))
        if self.offset is not None:
            set_field("offset", validate_array("offset", self.offset, self.dim))
        if self.rotation is not None:
            rotation = validate_array("rotation", self.rotation, self.dim, self.dim)
            if np.abs(rotation.dot(rotation.T) - np.eye(self.dim)).max() > _ORTHOGONALITY_TOLERANCE:
                raise UsageError(
                    f"rotation must be an orthogonal matrix, to within {_ORTHOGONALITY_TOLERANCE:g}"
                )
            set_field("rotation", rotation)

    @property
    def dim(self) -> int:
        return self.landscape.dim

    @property
    def layout(self) -> Layout:
        return self.shapes or self.dim

    @property
    def smoothness(self) -> float:
        """L, an upper bound on the gradient's Lipschitz constant."""
        return self.landscape.smoothness * self.scale / self.length

    @property
    def ceiling(self) -> float:
        """`smoothness` holds where the value is at most this. It is inf where L is global."""
        return self.landscape.ceiling * self.scale * self.length

    @property
    def infimum(self) -> float:
        return self.landscape.infimum * self.scale * self.length

    @property
    def saddle_floor(self) -> float:
        """The lowest value at any strict saddle."""
        return self.landscape.saddle_floor * self.scale * self.length

    def value(self, x: Array) -> Array:
        return self.landscape.value(self.to_landscape(x)) * (self.scale * self.length)

    def grad(self, x: Array) -> Array:
        gradient = self.landscape.grad(self.to_landscape(x))
        return (
            gradient * self.scale
            if self.rotation is None
            else gradient.dot(self._gradient_transform)
        )

    def hessian(self, x: Array) -> Array:
        hessian = self.landscape.hessian(self.to_landscape(x)) * (self.scale / self.length)
        return hessian if self.rotation is None else self.rotation.T @ hessian @ self.rotation

    def nearest_saddle(self, x: Array) -> Array:
        """Return a strict saddle for each point: the nearest one if the point is close to any."""
        return self.from_landscape(self.landscape.nearest_saddle(self.to_landscape(x)))

    def sample_saddle(self, rng: np.random.Generator, *, lowest: bool = False) -> Array:
        """Return a random strict saddle or, with `lowest`, one of the smallest index."""
        return self.from_landscape(self.landscape.sample_saddle(rng, lowest=lowest))

    def unstable_directions(self, saddle: Array) -> Array:
        """Return orthonormal eigenvectors of negative curvature as rows, most negative first."""
        curvatures, directions = np.linalg.eigh(self.hessian(saddle))
        return directions.T[curvatures < -ZERO_CURVATURE_RATIO * self.smoothness]

    def to_landscape(self, x: Array) -> Array:
        x = np.asarray(x)
        length, offset = self._length_and_offset[x.shape]
        y: Array = np.divide(x, length, dtype=np.float64)
        if self.offset is not None:
            y -= offset
        return y if self.rotation is None else y.dot(self.rotation.T)

    def from_landscape(self, y: Array) -> Array:
        x = y if self.rotation is None else y @ self.rotation
        return (x if self.offset is None else x + self.offset) * self.length

    def describe(self) -> str:
        rotation_note = "" if self.rotation is None else ", rotated"
        shapes = f" as {format_shapes(self.shapes)}" if self.shapes else ""
        return (
            f"{format_count(self.dim, 'dimension')}{shapes}, "
            f"{self.landscape.describe()}{rotation_note}, "
            f"gradient scale {self.scale:.3g}, length {self.length:.3g}"
        )

    def __repr__(self) -> str:
        return f"<Objective: {self.describe()}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Immutable, and copying an optimizer that holds one must stay cheap.
        return self

    @cached_property
    def _length_and_offset(self) -> TiledConstants:
        return TiledConstants(self.length, 0.0 if self.offset is None else self.offset)

    @cached_property
    def _gradient_transform(self) -> Array:
        assert self.rotation is not None
        return self.scale * self.rotation
