"""The verdicts that a user expects, where they are not `pass`."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from adaprops.base.errors import UsageError, unknown
from adaprops.base.results import CRASH, DECLARATION, DIVERGENCE, PROPERTY, Verdict
from adaprops.checks.base import Check
from adaprops.project.selection import SAME_STEPS


@dataclass(frozen=True)
class Expectation:
    verdict: Verdict = Verdict.PASS
    reason: str = ""
    kinds: tuple[str, ...] = ()  # the permitted kinds of failure; empty for the default

    def permits(self, kind: str, check: Check) -> bool:
        """Return True if a failure of `kind` is expected. By default most crashes are not."""
        if self.kinds:
            return any(re.match(f"{re.escape(one)}($|:| with | in )", kind) for one in self.kinds)
        return check.seeks_crashes or not kind.startswith(CRASH)


Expectations = dict[str, dict[str, Expectation]]  # by optimizer, then by check


def parse_expectations(table: Any) -> Expectations:
    """Parse {optimizer: {check: verdict or (verdict, reason)}}."""
    if not isinstance(table, Mapping) or not all(isinstance(v, Mapping) for v in table.values()):
        raise UsageError(
            "expectations are keyed by optimizer and then by check, as in "
            '{"leaky": {"loewner_monotone": ("fail", "a moving average forgets")}}'
        )
    return {
        optimizer: {check: _parse_expectation(check, value) for check, value in by_check.items()}
        for optimizer, by_check in table.items()
    }


def require_known(kind: str, names: Iterable[str], known: Collection[str], source: str) -> None:
    """Raise UsageError for the first of `names` that is not in `known`."""
    for name in names:
        if name not in known:
            raise UsageError(
                f"an expectation in {source} matches nothing: {unknown(kind, name, known)}"
            )


def parse_verdict(name: str) -> Verdict:
    if name not in list(Verdict):
        raise unknown("verdict", name, map(str, Verdict))
    return Verdict(name)


def _parse_expectation(check: str, value: Any) -> Expectation:
    if check == SAME_STEPS:
        raise UsageError(
            f"{check} takes no expectation, which would permit every later change too: accept new "
            f"steps with --update, or set {check} = false for the target"
        )
    match value:
        case str(verdict) | [str(verdict)]:
            return Expectation(parse_verdict(verdict))
        case [str(verdict), str(reason)]:
            return Expectation(parse_verdict(verdict), reason)
        case {"verdict": str(verdict), **rest} if set(rest) <= {"reason"}:
            return Expectation(parse_verdict(verdict), str(rest.get("reason", "")))
        case {"verdict": Verdict.FAIL, "kind": kinds, **rest} if set(rest) <= {"reason"}:
            names = kinds if isinstance(kinds, list | tuple) and kinds else [kinds]
            return Expectation(
                Verdict.FAIL, str(rest.get("reason", "")), tuple(map(_parse_kind, names))
            )
    raise UsageError(
        f"the expectation for {check} is {value!r}: give a verdict, or a verdict and a reason"
    )


def _parse_kind(name: Any) -> str:
    kinds = (PROPERTY, DIVERGENCE, DECLARATION, CRASH)
    if name in kinds or str(name).startswith((f"{CRASH}: ", f"{PROPERTY}: ")):
        return str(name)
    raise unknown("kind of failure", name, [*kinds, f"{CRASH}: ValueError"])
