"""Whether an optimizer draws random numbers."""

import numpy as np

from adaprops.backends import (
    Group,
    OptimizerSpec,
    build_trainer,
    cache_per_spec,
    choose_shape,
    draw_from_generators,
    isolate,
)
from adaprops.backends.state import holds_generator


@cache_per_spec
def is_random(subject: OptimizerSpec) -> bool:
    """Whether it draws from a global generator, or holds one of its own."""
    shape = choose_shape(subject, 6)
    with isolate(subject, 0):
        untouched = draw_from_generators(subject)
    with isolate(subject, 0):
        trainer = build_trainer(subject, [Group([np.ones(shape)])])
        for grad in np.random.default_rng(0).normal(size=(12, *shape)):
            trainer.step([grad])
        return draw_from_generators(subject) != untouched or holds_generator(trainer.state())
