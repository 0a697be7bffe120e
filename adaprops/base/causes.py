"""A run's failures, grouped by the check and the source line that they share."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from adaprops.base.news import News, classify_failure, classify_result, describe_verdict

type ResultJson = Mapping[str, Any]


@dataclass(frozen=True)
class Failure:
    """One failure of one optimizer. A result has several if a check fails in several ways."""

    optimizer: str
    check: str
    kind: str
    news: News
    ok: bool  # a baseline, an expectation or an accepted cause permits it
    verdict_phrase: str  # such as "failed, but pass was expected"
    message: str
    conditions: str  # the options and dtypes that it needs, as "foreach=True, bfloat16"
    location: str | None
    source: Mapping[str, str] | None  # `function`, `code` and `state` of a Location
    replay: str | None
    output: str  # what the optimizer printed during the check

    @property
    def headline(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def rank(self) -> tuple[bool, int, bool, bool]:
        """Lower is worse: users meet a failure that needs no option sooner, and notice a crash."""
        is_fatal = self.kind.startswith(("crash", "divergence", "property: finite"))
        return self.ok, [*News].index(self.news), bool(self.conditions), not is_fatal

    @property
    def cause_key(self) -> tuple[object, ...]:
        """With no location, only one optimizer's failures of one property are grouped."""
        if self.location:
            return self.check, self.location
        return self.check, self.optimizer, re.split(" with | in ", self.kind)[0]


@dataclass(frozen=True)
class Cause:
    failures: tuple[Failure, ...]  # the worst first

    @property
    def worst(self) -> Failure:
        return self.failures[0]

    @property
    def optimizers(self) -> list[str]:
        return list(dict.fromkeys(failure.optimizer for failure in self.failures))

    def to_json(self) -> dict[str, Any]:
        worst = self.worst
        return {
            "check": worst.check,
            "location": worst.location,
            "optimizers": self.optimizers,
            "news": worst.news,
            "ok": worst.ok,
            "message": worst.headline,
            "conditions": worst.conditions,
            "source": worst.source,
            "replay": worst.replay,
        }


def list_failures(result: ResultJson) -> Iterator[Failure]:
    """Yield the failures of a result from a JSON report of any release."""
    if result["verdict"] != "fail":
        return
    is_change = classify_result(result) is News.CHANGE
    for entry in (result, *result.get("also", ())):
        ok = entry.get("ok", result["ok"])
        yield Failure(
            result["optimizer"],
            result["check"],
            entry.get("kind") or "property",
            News.CHANGE if is_change and not ok else classify_failure(result["check"], entry),
            ok,
            describe_verdict({**result, **entry}),
            entry["message"],
            entry.get("conditions", ""),
            entry.get("location"),
            entry.get("source"),
            entry.get("replay"),
            entry.get("output", ""),
        )


def group_failures(failures: Iterable[Failure]) -> list[Cause]:
    """Return the causes, the worst first."""
    groups: dict[object, list[Failure]] = {}
    for failure in sorted(failures, key=lambda one: one.rank):
        groups.setdefault(failure.cause_key, []).append(failure)
    return [Cause(tuple(group)) for group in groups.values()]


def find_causes(results: Iterable[ResultJson]) -> list[Cause]:
    return group_failures(failure for result in results for failure in list_failures(result))


def find_unexpected_causes(results: Iterable[ResultJson]) -> list[Cause]:
    failures = (failure for result in results for failure in list_failures(result))
    return group_failures(failure for failure in failures if not failure.ok)
