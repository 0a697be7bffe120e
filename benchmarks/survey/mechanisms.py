"""Why each trapped optimizer is trapped. The labels are model-labelled, from its source.

They decide no verdict: one that is listed here appears in its group only if it was trapped.
"""

from typing import NamedTuple


class Mechanism(NamedTuple):
    title: str
    file: str
    text: str
    members: list[str]  # the first that is trapped gives the picture and the script


def _named(library, names):
    return [f"{library}:{name}" for name in names.split()]


MECHANISMS = [
    Mechanism(
        "A step that keeps only signs",
        "signs",
        """\
Every coordinate moves by the same amount, however small its gradient is. Where the saddle's steep
stable direction mixes the coordinates, it alone decides all the signs. The run then hops from one
side of the valley to the other and back, and the faint slope that leads away is never felt.""",
        _named("pytorch_optimizer", "Lion Tiger SignSGD DAdaptLion EmoLynx EmoFact FOCUS")
        + _named("optax", "sign_sgd signum lion"),
    ),
    Mechanism(
        "A gradient taken a fixed distance uphill",
        "sharpness",
        """\
Sharpness-aware methods go a distance ρ up the gradient, and descend along the gradient that they
find there. Along a saddle's unstable direction, uphill is toward it. Within ρ that look lands on
the far side, where the slope is the other way round, so the step leads back to the saddle.""",
        _named("pytorch_optimizer", "SAM FriendlySAM GSAM WSAM LookSAM BSAM SSAM")
        + _named("optax.contrib", "sam"),
    ),
    Mechanism(
        "A stopping rule",
        "stops",
        """\
PyTorch's L-BFGS returns without a step once the slope along its direction is under
`tolerance_change`, 1e-9. It takes that for a minimum, but it is as true beside a saddle. Its fast
convergence along the stable directions carries a run into that region. optax's Polyak and MoMo
steps are set to 0 once the squared gradient is under machine epsilon, as it is beside a saddle.""",
        [*_named("torch.optim", "LBFGS"), "optax:polyak_sgd", "optax.contrib:momo"],
    ),
    Mechanism(
        "A learned scale that never starts",
        "scale",
        """\
These wrappers multiply an optimizer's progress by a scale that starts near 0, and grows only as the
gradients reward that progress. Beside a saddle the reward is far smaller than their eps, so the
scale stays where it began.""",
        ["pytorch_optimizer:TRAC", "optax.contrib:mechanize"],
    ),
    Mechanism(
        "A direction that need not lead downhill",
        "direction",
        """\
optax's L-BFGS keeps pairs of negative curvature, so its direction can point back at the saddle, and
its line search then finds next to no step. `adadelta()` with no learning rate ascends. ROSE
subtracts each row's mean from the gradient, and SaRA moves only the entries that began small, so
each can discard the way out.""",
        _named("optax", "lbfgs adadelta") + _named("pytorch_optimizer", "ROSE SaRA"),
    ),
    Mechanism(
        "No step at all",
        "no-step",
        """\
LoRARite updates the two factors of a low-rank adapter together, and silently skips a tensor that
has no partner. The checks give it one tensor, so it stays wherever it starts. That says nothing of
its rule.""",
        _named("pytorch_optimizer", "LoRARite"),
    ),
]
UNLABELLED = Mechanism(
    "Not yet labelled", "unlabelled", "No mechanism has been assigned to these.", []
)
