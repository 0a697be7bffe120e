"""The question and the method of each check, as the reports describe them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

GAMMA = (
    "Γ is the optimizer's step size, or preconditioner: a step is x − Γ·gradient. It is a number, "
    "one number for each coordinate, or a matrix."
)
SADDLE = "A saddle is a point where the gradient is 0, though the loss f falls in some direction."
PAPER = "“AdaGrad Avoids Saddle Points” (Antonakopoulos, Mertikopoulos, Piliouras and Wang, 2022)"

_BUILT_INS = {
    "adanorm": "one step size for all coordinates: lr / √(δ0² + Σ‖g‖²), over the gradients g",
    "adadiag": "a step size for each coordinate: lr / √(δ0² + Σ g²), the usual form",
    "adafull": "a full matrix: lr·(δ0²·I + Σ g·gᵀ)^−½, which holds d² numbers for d parameters",
}
_BUILT_IN_TARGET = re.compile(
    rf"(?:adaprops[\w.]*:)?({'|'.join(_BUILT_INS)})(\(.*)?", re.IGNORECASE
)


class CheckDescription(NamedTuple):
    question: str
    method: str


_USER_CHECK = CheckDescription(
    "Does a property hold that this project defined?", "Its message says what was tried."
)
_CHECKS = {
    "avoids_saddles": CheckDescription(
        "Do runs get away from saddles?",
        "They start far off, beside a saddle, and on the ridge that leads into one, on functions "
        "whose saddles are known. A run fails if it stays there, and its neighbours do too.",
    ),
    "loewner_monotone": CheckDescription(
        "Does Γ only ever shrink, as AdaGrad's does?",
        "Γ is read along runs on generated problems, and compared with its earlier values in every "
        "direction. A moving average, as in Adam, lets it grow.",
    ),
    "positive_limit": CheckDescription(
        "Does Γ settle at a value above zero?",
        "Its change is compared over windows of steps from t to 2t. A vanishing change passes. "
        "Drifting, oscillating or reaching 0 fails.",
    ),
    "stays_finite": CheckDescription(
        "Do extreme gradients leave x finite?",
        "It gets zeros, spikes, and tiny and huge values. A NaN, an infinity or a crash fails.",
    ),
    "descends": CheckDescription(
        "Does it go downhill?",
        "Its first update must not be uphill, and it must minimize a quadratic and stay there.",
    ),
    "repeatable": CheckDescription(
        "Does the same seed give the same run?",
        "Two fresh optimizers get the same gradients, while a third steps in between.",
    ),
    "resumes": CheckDescription(
        "Does a run go on from a checkpoint unchanged?",
        "It is saved, loaded into a fresh optimizer, and compared with the uninterrupted run.",
    ),
    "keeps_gradient": CheckDescription(
        "Does it leave the caller's gradient unmodified?",
        "The gradient is compared before and after a step, and then overwritten.",
    ),
    "any_shape": CheckDescription(
        "Does it take parameters of any shape?",
        "Each rank and size must run or be rejected on purpose, and the order of elements must not "
        "matter.",
    ),
    "respects_groups": CheckDescription(
        "Does a setting stay in its parameter group?",
        "One group's setting is changed, and the other group must step as before.",
    ),
    "late_gradient": CheckDescription(
        "Is a parameter trained if it joins late?",
        "It gets its first gradient, or its group is added, after the others have begun.",
    ),
    "implementations_agree": CheckDescription(
        "Do its code paths give the same steps?",
        "Plain, fused, compiled and batched forms get the same gradients, where it has them.",
    ),
    "follows_settings": CheckDescription(
        "Do the learning rate, momentum and weight decay act?",
        "Each is changed, the learning rate also to 0 and during a run, and the steps must follow.",
    ),
    "follows_features": CheckDescription(
        "Do accumulation, loss scaling, clipping and averaging do what they say?",
        "Each is enabled, and compared with the same optimizer with that work done by hand.",
    ),
    "summable_gradients": CheckDescription(
        "Do the gradients vanish?",
        "Their squares are added up along runs, and each doubling of a run must add clearly less.",
    ),
    "preconditioner_bound": CheckDescription(
        "Does each short step lower f as far as the theory says?",
        "The fall in f is compared with ½·gᵀΓg, for the gradient g. An AdaGrad's Γ is also "
        "compared with the lower bound that follows.",
    ),
    "escape_rate": CheckDescription(
        "Does it leave a saddle as fast as the theory says?",
        "A run starts near one, and its growth at each step is compared with the rate that Γ "
        "and the curvature give.",
    ),
    "small_remainder": CheckDescription(
        "Is its step nearly linear beside a saddle?",
        "In ever smaller balls, the real step is compared with the one that a fixed Γ would take.",
    ),
    "local_diffeomorphism": CheckDescription(
        "Does a step keep nearby points apart?",
        "The determinant of the step's derivative must be positive at points along a run.",
    ),
    "scale_invariant": CheckDescription(
        "Are its steps the same if the loss is scaled, as is claimed for it?",
        "Every gradient is multiplied by one factor, and the steps must stay within 1%.",
    ),
    "matches_reference": CheckDescription(
        "Does it step as the reference optimizer does?",
        "Both get the same gradients, and may differ only by rounding.",
    ),
    "matches_definition": CheckDescription(
        "Is it the algorithm that it is named after?",
        "Each step must follow the published formula, or a convention of a maintained library.",
    ),
    "same_steps": CheckDescription(
        "Does it take the steps that the baseline recorded?",
        "Short scripted runs are repeated, and may differ only by rounding.",
    ),
}


def describe_check(check: str) -> CheckDescription:
    return _CHECKS.get(check, _USER_CHECK)


def describe_built_ins(targets: Iterable[str]) -> dict[str, str]:
    """Return a description for each built-in optimizer among `targets`, by its name."""
    names = {match[1].lower() for match in map(_BUILT_IN_TARGET.fullmatch, targets) if match}
    return {
        name: f"is a built-in AdaGrad in NumPy, with {rule}."
        for name, rule in _BUILT_INS.items()
        if name in names
    }


def list_definitions(*texts: str) -> list[str]:
    """Return the definitions of the terms that occur in `texts`."""
    text = " ".join(texts)
    return [entry for term, entry in (("Γ", GAMMA), ("saddle", SADDLE)) if term in text]
