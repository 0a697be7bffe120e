"""The learning rate, momentum and weight decay take effect."""

from adaprops.backends import Capability, OptimizerSpec, apply_schedule
from adaprops.backends.signatures import LR_NAMES
from adaprops.checks.contract.learning_rate import list_lr_properties
from adaprops.checks.contract.momentum_and_decay import (
    DECAY_NAMES,
    MOMENTUM_NAMES,
    can_enable,
    list_momentum_and_decay_properties,
)
from adaprops.checks.contract.properties import ScenarioCheck
from adaprops.scenarios.events import wraps_optimizer


def _has_settings(spec: OptimizerSpec) -> bool:
    """Decided from the signature alone, without running the optimizer."""
    arguments = spec.arguments
    # A function that builds a PyTorch optimizer hides its arguments, but its groups have an lr.
    has_lr = any(arguments.get(name) is not None for name in LR_NAMES) or not arguments
    if Capability.RATE in spec.capabilities and has_lr:
        return True
    if any(can_enable(spec, name) for name in (*MOMENTUM_NAMES, *DECAY_NAMES)):
        return True
    return not wraps_optimizer(spec) and apply_schedule(spec, (1.0,)) is not None


CHECK = ScenarioCheck(
    "follows_settings",
    "a setting that is read once, or not at all",
    lambda context: [*list_lr_properties(context), *list_momentum_and_decay_properties(context)],
    fits=_has_settings,
)
