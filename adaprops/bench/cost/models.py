"""The shapes of the parameters that are timed."""

import math
from collections.abc import Sequence

Shape = tuple[int, ...]

_MAX_KERNEL_SIZE = 7  # an axis up to this size is spatial or colour, and does not scale with width
_SMALLEST_MODEL_SIZE = 200  # parameters; cheap even for an optimizer with a full matrix


def list_transformer_shapes(width: int) -> list[Shape]:
    """Return the shapes of four attention projections and a 4× MLP, with biases and norms."""
    layers: list[Shape] = [*[(width, width)] * 4, (4 * width, width), (width, 4 * width)]
    return [shape for layer in layers for shape in (layer, layer[:1])] + [(width,)] * 4


def list_convolutional_shapes(width: int) -> list[Shape]:
    """Return the shapes of a ResNet with three stages of four normalized 3×3 convolutions."""
    kernels: list[Shape] = [(width, 3, 3, 3)]
    for inputs, outputs in ((width, width), (width, 2 * width), (2 * width, 4 * width)):
        kernels += [(outputs, inputs, 3, 3), *[(outputs, outputs, 3, 3)] * 3]
        kernels += [(outputs, inputs, 1, 1)] * (inputs != outputs)
    layers = [shape for kernel in kernels for shape in (kernel, kernel[:1], kernel[:1])]
    return [*layers, (10, 4 * width), (10,)]


def get_model_shapes(profile: str, user_shapes: Sequence[Shape]) -> dict[str, list[Shape]]:
    width_divisor = 4 if profile == "quick" else 1
    return {
        "transformer block": list_transformer_shapes(512 // width_divisor),
        "convolutional network": list_convolutional_shapes(64 // width_divisor),
    } | ({"your shapes": list(user_shapes)} if user_shapes else {})


def count_parameters(shapes: list[Shape]) -> int:
    return sum(map(math.prod, shapes))


def list_downscaled_models(shapes: list[Shape]) -> list[list[Shape]]:
    """Return the model with its long axes repeatedly halved, smallest first, without itself."""
    variants = [shapes]
    while count_parameters(variants[0]) > _SMALLEST_MODEL_SIZE:
        halved = [
            tuple(n if n <= _MAX_KERNEL_SIZE else (n + 1) // 2 for n in shape)
            for shape in variants[0]
        ]
        if halved == variants[0]:
            break
        variants.insert(0, halved)
    return variants[:-1]
