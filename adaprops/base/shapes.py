"""Conversion between a flat vector and parameters of given shapes, in row-major order."""

import math
from collections.abc import Sequence
from typing import Any

Shape = tuple[int, ...]
Shapes = tuple[Shape, ...]
# The parameters' shapes, or only their total size where a backend may choose the shape.
Layout = Shapes | int


def count_elements(layout: Sequence[Shape] | int) -> int:
    return layout if isinstance(layout, int) else sum(map(math.prod, layout))


def format_shapes(shapes: Sequence[Shape]) -> str:
    return " and ".join("×".join(map(str, shape)) or "()" for shape in shapes)


def split_vector(vector: Any, shapes: Sequence[Shape]) -> list[Any]:
    """Return one view of `vector` for each shape. It accepts autograd's arrays too."""
    parts, start = [], 0
    for shape in shapes:
        end = start + math.prod(shape)
        parts.append(vector[start:end].reshape(shape))
        start = end
    return parts
