"""The short form of a run's findings: a line or two for each cause."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from adaprops.base.causes import Cause, Failure, find_unexpected_causes
from adaprops.base.formatting import format_count, format_list
from adaprops.base.news import News, describe_verdict
from adaprops.base.results import Result, Verdict, printable
from adaprops.cli.terminal import get_color, print_line

_URGENT_NEWS = (News.CHANGE, News.DEFECT)
_MAX_HEADLINE_LENGTH = 240
_MAX_NAME_COUNT = 3  # of the optimizers that one line lists


class FindingPrinter:
    """Prints changes and defects as they are found, and all else once the run has ended.

    With `is_compact`, as for a whole library, no cause gets a second line.
    """

    def __init__(self, *, is_compact: bool) -> None:
        self._is_compact = is_compact
        self._printed: dict[object, str] = {}  # the optimizer that each cause was printed with

    def print_urgent(self, result: Result) -> None:
        for cause in find_unexpected_causes([result.to_json()]):
            if cause.worst.news in _URGENT_NEWS and cause.worst.cause_key not in self._printed:
                self._print_cause(cause)

    def print_remaining(self, results: Sequence[Result], causes: Sequence[Cause]) -> None:
        """`causes` are the unexpected ones among `results`."""
        others = [r for r in results if not r.ok and r.verdict != Verdict.FAIL]
        for news in News:
            _print_other_verdicts([result for result in others if result.news is news])
            self._print_causes([cause for cause in causes if cause.worst.news is news])
        if self._printed or causes or others:
            print_line()

    def _print_causes(self, causes: Sequence[Cause]) -> None:
        merged = defaultdict[str, list[Cause]](list)
        for cause in causes:
            worst = cause.worst
            if first := self._printed.get(worst.cause_key):
                if rest := [name for name in cause.optimizers if name != first]:
                    print_line(f"{worst.location}: {worst.check}: also in {_list_names(rest)}")
            elif worst.news is News.OUTSIDE or (
                self._is_compact and worst.news is News.DESIGN and len(cause.optimizers) == 1
            ):
                merged[worst.check].append(cause)
            else:
                self._print_cause(cause)
        for check, [first_cause, *other_causes] in merged.items():
            if not other_causes:
                self._print_cause(first_cause)
                continue
            names = _list_names(n for one in (first_cause, *other_causes) for n in one.optimizers)
            news, amount = first_cause.worst.news, format_count(len(other_causes) + 1, "failure")
            print_line(
                f"{news}: {check}: {amount} with no shared line, in {names}", get_color(news)
            )

    def _print_cause(self, cause: Cause) -> None:
        worst = cause.worst
        self._printed[worst.cause_key] = worst.optimizer
        print_line(format_cause(cause), get_color(worst.news))
        if worst.replay and not self._is_compact:
            print_line(f"  replay: {worst.replay}")


def format_cause(cause: Cause) -> str:
    worst = cause.worst
    prefix = f"{worst.location}: " if worst.location else ""
    return f"{prefix}{worst.news}: {describe_cause(cause)}"


def describe_cause(cause: Cause) -> str:
    """Return the optimizers, the options that the failure needs, and what happens."""
    worst, others = cause.worst, cause.optimizers[1:]
    subject = f"{worst.optimizer}: {worst.check} {worst.verdict_phrase}"
    subject += f" with {worst.conditions}" if worst.conditions else ""
    suffix = f" (also in {_list_names(others)})" if others else ""
    return f"{subject}: {_shorten_headline(worst.headline)}{_format_state(worst)}{suffix}"


def _format_state(failure: Failure) -> str:
    state = failure.source and failure.source["state"]
    return f" [state: {state}]" if state else ""


def _print_other_verdicts(results: Iterable[Result]) -> None:
    """One crash can stop every check, and is printed once."""
    groups = defaultdict[tuple[str, str, str], list[Result]](list)
    for result in results:
        headline = _shorten_headline(result.message.partition("\n")[0])
        groups[result.optimizer, describe_verdict(result.to_json()), headline].append(result)
    for (optimizer, verdict, headline), group in groups.items():
        first, checks = group[0], format_list([result.check for result in group], _MAX_NAME_COUNT)
        prefix = f"{first.location}: " if first.location else ""
        print_line(f"{prefix}{optimizer}: {checks} {verdict}: {headline}", get_color(first.news))


def _list_names(names: Iterable[str]) -> str:
    return format_list(list(dict.fromkeys(names)), _MAX_NAME_COUNT)


def _shorten_headline(headline: str) -> str:
    return printable(headline, _MAX_HEADLINE_LENGTH)
