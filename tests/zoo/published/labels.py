"""What each method's update rule implies for the core checks. The labels are model-labelled."""

from typing import NamedTuple


class Label(NamedTuple):
    factory: type
    check: str
    holds: bool
    reason: str


LABELS: list[Label] = []
_CHECKS = {"saddles": "avoids_saddles", "monotone": "loewner_monotone", "limit": "positive_limit"}


def _labeller(holds):
    def label(**reasons):
        def register(kind):
            LABELS.extend(Label(kind, _CHECKS[key], holds, why) for key, why in reasons.items())
            return kind

        return register

    return label


# A check that the rule does not settle gets no label.
has, lacks = _labeller(True), _labeller(False)

DESCENT = "beside a saddle it is gradient descent with a rate that does not vanish"
MOMENTUM = "beside a saddle it is a heavy ball, which has an unstable mode"
SUMS = "the accumulator only ever adds"
SUMMABLE = "what the accumulator adds is summable on a run that converges"
CONSTANT = "the rate is constant"
