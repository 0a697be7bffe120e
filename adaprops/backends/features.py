"""What an optimizer may do around its update rule, where others leave it to the training loop."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Features:
    """Each is off by default."""

    accumulation: int | None = None  # an update takes the mean of this many gradients
    loss_scale: float | None = None  # the loop multiplies the loss by it, and the optimizer divides
    # A loss scale that halves on an overflow, and doubles after this many steps without one.
    growth_steps: int | None = None
    clip_value: float | None = None
    clip_norm: float | None = None  # of each parameter's gradient
    global_clip_norm: float | None = None
    ema: float | None = None  # the momentum of a moving average, which `finish` puts in place
    ema_period: int | None = None  # it is also put in place after every so many steps
