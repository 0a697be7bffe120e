"""What an optimizer offers beyond the flat protocol. A check that needs more is not collected."""

from enum import Flag, auto

from adaprops.backends.trainer import Trainer


class Capability(Flag):
    NONE = 0
    SHAPES = auto()  # parameters of any rank
    SAVES = auto()  # checkpoints
    EXPORTS = auto()  # checkpoints as data, which a later commit can load
    GROUPS = auto()  # parameter groups
    GAPS = auto()  # parameters with no gradient
    DTYPES = auto()  # parameters whose dtype a step could change
    MUTABLE = auto()  # gradients that it could write to
    LAYOUTS = auto()  # tensors whose order in memory can vary
    BATCHES = auto()  # it declares `batched = True`
    IMPLEMENTATIONS = auto()  # other code paths to the same update
    RATE = auto()  # a learning rate that can be changed between steps
    HYPERPARAMETERS = auto()  # any hyperparameter of a group can be changed between steps
    CLOSURES = auto()  # a step that takes a closure
    FEATURES = auto()  # it can accumulate, scale and clip gradients, and average its parameters
    COMPILES = auto()  # each new shape or dtype costs a compilation, so checks vary them less


METHODS = {
    Capability.SAVES: ("save", "load"),
    Capability.EXPORTS: ("export_state", "import_state"),
    Capability.GROUPS | Capability.GAPS: ("add_group", "group_settings"),
    Capability.DTYPES: ("dtypes",),
    Capability.MUTABLE: ("lent_gradients", "overwrite_gradients"),
    Capability.RATE: ("scale_rate",),
    Capability.HYPERPARAMETERS: ("set_hyperparameter",),
    Capability.CLOSURES: ("step_by_closure",),
}


def offered_by(trainer: type[Trainer]) -> Capability:
    """What follows from the optional methods that a trainer has."""
    offered = Capability.GAPS if trainer.takes_none else Capability.NONE
    for capability, methods in METHODS.items():
        if all(has_own(trainer, method) for method in methods):
            offered |= capability
    return offered


def has_own(trainer: type[Trainer], method: str) -> bool:
    return getattr(trainer, method) is not getattr(Trainer, method)
