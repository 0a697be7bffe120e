"""The verdict that each zoo optimizer must get, declared or with `preconditioner()` hidden."""

from functools import partial
from typing import Any, NamedTuple

from adaprops import AdaDiag, AdaFull, AdaNorm
from tests.zoo.base import Hidden
from tests.zoo.in_torch import InTorch
from tests.zoo.misdeclared import MISDECLARED
from tests.zoo.published import LABELS
from tests.zoo.rising import RISING
from tests.zoo.sound import SOUND
from tests.zoo.trapped import TRAPPED
from tests.zoo.unsettled import UNSETTLED

ON_GAMMA = ("loewner_monotone", "positive_limit")
CORE = ("avoids_saddles", *ON_GAMMA)


class Known(NamedTuple):
    name: str
    factory: Any
    checks: tuple[str, ...]
    verdict: str
    may_abstain: bool = False  # its Γ may be beyond measuring, so only the opposite is wrong

    def outcome(self, verdict):
        if verdict == self.verdict:
            return "right"
        return "open" if self.may_abstain and verdict in ("undecided", "undefined") else "wrong"


def _failing(zoo, *checks):
    return [Known(factory.__name__, factory, checks, "fail") for factory in zoo]


def _hidden(known):
    checks = tuple(check for check in known.checks if check in ON_GAMMA)
    return Known(f"{known.name}-hidden", partial(Hidden, known.factory), checks, known.verdict)


def _in_torch(known):
    return known._replace(name=f"{known.name}-torch", factory=partial(InTorch, kind=known.factory))


def _published():
    checks = {}
    for label in LABELS:
        checks.setdefault((label.factory, label.holds), []).append(label.check)
    return [
        Known(kind.__name__, kind, tuple(names), "pass" if holds else "fail", may_abstain=True)
        for (kind, holds), names in checks.items()
    ]


def _needs_no_objective(factory):
    kind = getattr(factory, "func", factory)
    return isinstance(kind, type) and not kind.reads_objective


_SOUND = [Known(name, factory, CORE, "pass") for name, factory in SOUND.items()]
_BAD_GAMMA = _failing(RISING, "loewner_monotone") + _failing(UNSETTLED, "positive_limit")
_BROKEN = _failing(TRAPPED, "avoids_saddles") + _BAD_GAMMA

GROUPS = {
    "built-in": [Known(kind.__name__, kind, CORE, "pass") for kind in (AdaNorm, AdaDiag, AdaFull)],
    "sound": _SOUND,
    "broken": _BROKEN + _failing(MISDECLARED, *ON_GAMMA),
    "published": _published(),
    "sound-hidden": [_hidden(known) for known in _SOUND],
    "broken-hidden": [_hidden(known) for known in _BAD_GAMMA],
    "sound-torch": [_in_torch(known) for known in _SOUND if _needs_no_objective(known.factory)],
    "broken-torch": [_in_torch(known) for known in _BROKEN if _needs_no_objective(known.factory)],
}
