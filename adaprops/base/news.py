"""Categories of results, for sorting and display. They affect no verdict or exit status."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any


class News(StrEnum):
    """The category of a result that is not a pass, in order of decreasing severity."""

    CHANGE = "change"
    DEFECT = "defect"
    DESIGN = "design"
    NOT_RUN = "could not run"
    OUTSIDE = "outside the theorem"
    NO_ANSWER = "no answer"

    @property
    def is_severe(self) -> bool:
        return self not in (News.OUTSIDE, News.NO_ANSWER)


MEANINGS = {
    News.CHANGE: "The optimizer no longer does what its baseline or its expectation says.",
    News.DEFECT: "The optimizer misbehaves in a way that can harm a real run.",
    News.DESIGN: "The optimizer does something unusual, which may be deliberate.",
    News.NOT_RUN: "The optimizer could not be built, or crashed or hung before it was judged.",
    News.OUTSIDE: (
        "The paper's proof that AdaGrad avoids saddles does not cover the optimizer. "
        "That is usual, and no bug unless it is meant to be an AdaGrad."
    ),
    News.NO_ANSWER: "The check could not decide, or does not apply. That counts against nothing.",
}

_VERDICT_PHRASES = {
    "pass": "passed",
    "fail": "failed",
    "undecided": "is undecided",
    "undefined": "is undefined",
    "error": "could not run",
}

# The prefix of the kind of a failure that may be deliberate.
DESIGN_KIND = "design"
# Modifying the caller's gradient saves a copy, and many optimizers document that they do.
_DESIGN_KINDS = (DESIGN_KIND, "property: gradient modification", "property: filled gradient")

# The premises of the paper's proof. An optimizer may violate any and still train well.
_PREMISES = (
    *("loewner_monotone", "positive_limit", "summable_gradients"),
    *("escape_rate", "small_remainder", "local_diffeomorphism"),
)
# The theorem's conclusions. Violating one is a defect only where the premises hold.
_CONCLUSIONS = ("avoids_saddles", "preconditioner_bound")


def describe_verdict(result: Mapping[str, Any]) -> str:
    """Return the verdict as a verb phrase, with how it relates to the expected one."""
    phrase = _VERDICT_PHRASES[result["verdict"]]
    expected, reason = result["expected"], result["reason"]
    if result.get("unexcused"):
        return f"{phrase} in a new way ({result['kind']})"
    if expected != "pass" or reason:
        phrase += ", as expected" if result["ok"] else f", but {expected} was expected"
    return phrase + (f" ({reason})" if reason else "")


def classify_result(result: Mapping[str, Any]) -> News | None:
    """Return the category of a result from a JSON report of any release, or None for a pass."""
    check, verdict = result["check"], result["verdict"]
    if verdict == "error" and not result["reason"]:
        return News.NOT_RUN
    has_expectation = result["reason"] or result["expected"] != "pass"
    if not result["ok"] and (has_expectation or (check, verdict) == ("same_steps", "fail")):
        return News.CHANGE
    if verdict == "fail":
        others = (
            failure for failure in result.get("also", ()) if result["ok"] or not failure.get("ok")
        )
        return min(
            (classify_failure(check, failure) for failure in (result, *others)), key=[*News].index
        )
    is_blocked = "blocked_by" in result["evidence"]  # by a defect, which another check reports
    if verdict == "undefined" and check in (*_PREMISES, *_CONCLUSIONS) and not is_blocked:
        return News.OUTSIDE
    return None if verdict == "pass" else News.NOT_RUN if verdict == "error" else News.NO_ANSWER


def classify_failure(check: str, failure: Mapping[str, Any]) -> News:
    """Return DEFECT, DESIGN or OUTSIDE for a failed result, or for an entry of its `also`."""
    kind = failure.get("kind") or "property"
    if kind.startswith(_DESIGN_KINDS):
        return News.DESIGN
    is_outside = check in _PREMISES or failure.get("outside_theorem")
    # A crash, a NaN or a divergence is a defect whatever the theory says.
    return News.OUTSIDE if is_outside and kind.startswith("property") else News.DEFECT
