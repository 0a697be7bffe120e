"""Verdicts, the result of one check, and the report of a run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from textwrap import indent
from typing import Any

from adaprops.base.causes import Cause, find_causes
from adaprops.base.lines import LinesRun, summarize_coverage
from adaprops.base.locations import Location
from adaprops.base.news import MEANINGS, News, classify_result, describe_verdict

SCHEMA = 1


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNDECIDED = "undecided"
    UNDEFINED = "undefined"
    ERROR = "error"


# The kinds of failure. Baselines store them, so they never change or quote a message.
PROPERTY = "property"  # the checked property is violated
DIVERGENCE = "divergence"  # the iterates diverged on an objective
DECLARATION = "declaration"  # preconditioner() differs from the Γ that the step used
CRASH = "crash"  # followed by the exception's type, if there was one


def crash_kind(error: BaseException) -> str:
    """Return the failure kind for an OptimizerError, such as "crash: ValueError"."""
    return f"{CRASH}: {type(error.__cause__).__name__}" if error.__cause__ else CRASH


_UNREPORTED_FIELDS = ("recording", "lines", "site", "uncached_reason", "notes", "is_build_error")
_FAILURE_KEYS = (
    *("kind", "message", "conditions", "location", "source", "outside_theorem"),
    *("ok", "expected", "reason", "unexcused", "counterexample", "replay", "script"),
)

# Terminal control codes, bidirectional and invisible characters, and those invalid in XML or UTF-8.
_CONTROL_CHARACTERS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f"
    r"\ud800-\udfff\ufeff\ufff9-\ufffb\ufffe\uffff\U000e0000-\U000e007f]"
)
MAX_MESSAGE_LENGTH = 10_000  # characters; an optimizer's exception may be arbitrarily long


def printable(text: str, limit: int | None = None) -> str:
    """Escape control characters, and truncate the middle of `text` to `limit` characters."""
    return _truncate_middle(
        _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], _truncate_middle(text, limit)),
        limit,
    )


def _truncate_middle(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit:
        return text
    marker = " [cut short] "
    end_length = (limit - len(marker)) // 2
    return f"{text[:end_length]}{marker}{text[-end_length:]}"


def with_output(message: str, output: str) -> str:
    """Return `message` followed by the optimizer's captured `output`, if there is any."""
    return f"{message}\nit printed:\n{indent(output, '| ')}" if output else message


@dataclass(frozen=True)
class Result:
    """One check's verdict on one optimizer."""

    optimizer: str
    check: str
    verdict: Verdict
    message: str  # the first line says what happened; any others give the problem and the cause
    expected: Verdict = Verdict.PASS
    reason: str = ""  # why the user expects that verdict
    counterexample: dict[str, Any] | None = field(default=None, repr=False)
    replay: str | None = None  # the command that replays the counterexample
    evidence: dict[str, Any] = field(default_factory=dict, repr=False)
    seconds: float = field(default=0.0, compare=False)
    kind: str | None = None  # of a failure
    conditions: str = ""  # the options and dtypes that a failure needs, as text
    location: Location | None = None  # of a failure's cause, where tracing showed it
    outside_theorem: bool = field(default=False, repr=False)  # trapped, but violates a premise
    also: tuple[Result, ...] = field(default=(), repr=False)  # the check's other failures
    site: str | None = field(default=None, repr=False)  # the line at which a crash began
    lines: LinesRun = field(default_factory=dict, repr=False, compare=False)
    notes: Sequence[str] = field(default=(), repr=False)  # such as what was not exercised
    is_build_error: bool = field(default=False, repr=False)  # the constructor raised
    unexcused: bool = False  # a different failure was expected
    recording: dict[str, str] | None = field(default=None, repr=False)  # steps, for the baseline
    output: str = field(default="", repr=False, compare=False)  # captured, unless it passed
    script: str | None = field(default=None, repr=False)  # a reproducer, if a report requests one
    cached: bool = field(default=False, compare=False)  # from an earlier run of the same code
    uncached_reason: str | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name in ("message", "reason"):
            object.__setattr__(self, name, printable(getattr(self, name), MAX_MESSAGE_LENGTH))

    @property
    def ok(self) -> bool:
        return self.verdict == self.expected and not self.unexcused

    @property
    def failures(self) -> list[Result]:
        return [replace(self, also=()), *self.also] if self.verdict == Verdict.FAIL else []

    @property
    def news(self) -> News | None:
        return classify_result(self.to_json())

    def to_json(self) -> dict[str, Any]:
        fields = {key: value for key, value in vars(self).items() if key not in _UNREPORTED_FIELDS}
        others = (other.to_json() for other in self.also)
        fields["also"] = [{key: other[key] for key in _FAILURE_KEYS} for other in others]
        fields |= {"ok": self.ok, "source": None}
        if location := self.location:
            source = {"function": location.function, "code": location.code, "state": location.state}
            fields |= {"location": str(location), "source": source}
        return fields | {"news": classify_result(fields)}

    def __str__(self) -> str:
        """Return a heading and a body for each failure, with the captured output last."""
        lines = [self.message]
        if location := self.location:
            lines += [f"location: {location}: {location.code}"]
            lines += [f"state: {location.state}"] if location.state else []
        news = replace(self, also=()).news
        if news in (News.DEFECT, News.DESIGN, News.OUTSIDE):
            lines += [f"{news}: {MEANINGS[news]}"]
        lines += [f"replay: {self.replay}"] if self.replay else []
        body = indent(with_output("\n".join(lines), self.output), "  ")
        text = printable(
            f"{self.optimizer}: {self.check} {describe_verdict(self.to_json())}\n{body}"
        )
        return "\n".join([text, *map(str, self.also)])


@dataclass(frozen=True)
class Report:
    results: list[Result]
    seed: int
    profile: str
    problems: list[str] = field(default_factory=list)  # errors of the run as a whole
    unbuilt: dict[str, str] = field(default_factory=dict)  # why each optimizer was not built
    notes: list[str] = field(default_factory=list)  # informational; they do not affect `ok`

    @property
    def ok(self) -> bool:
        """Whether there are results, each with the verdict expected of it, and no problem."""
        return bool(self.results) and all(r.ok for r in self.results) and not self.problems

    @property
    def causes(self) -> list[Cause]:
        """The failures, grouped by check and location, the worst first."""
        return find_causes(result.to_json() for result in self.results)

    @property
    def coverage(self) -> dict[str, dict[str, Any]]:
        """For each optimizer, the lines of its own code that the contract checks did not run."""
        parts: dict[str, list[LinesRun]] = {}
        for result in (result for result in self.results if result.lines):
            parts.setdefault(result.optimizer, []).append(result.lines)
        return {optimizer: summarize_coverage(lines) for optimizer, lines in parts.items()}

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "ok": self.ok,
            "seed": self.seed,
            "profile": self.profile,
            "results": [result.to_json() for result in self.results],
            "causes": [cause.to_json() for cause in self.causes],
            "problems": self.problems,
            "unbuilt": self.unbuilt,
            "notes": self.notes,
            "coverage": self.coverage,
        }

    def __str__(self) -> str:
        return "\n".join([*map(str, self.results), *map(printable, self.problems + self.notes)])
