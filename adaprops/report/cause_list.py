"""The list that opens the verdict page: one entry for each cause, grouped by kind of news."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from adaprops.base.causes import Cause, find_unexpected_causes, group_failures, list_failures
from adaprops.base.formatting import format_list
from adaprops.base.news import News, classify_result
from adaprops.report.summary import Json, describe_expectation


class ResultLink(NamedTuple):
    optimizer: str
    check: str
    conditions: str
    verdict: str
    news: News | None


@dataclass(frozen=True)
class CauseEntry:
    title: str
    headline: str
    links: list[ResultLink]
    location: str | None = None
    source: Mapping[str, str] | None = None


def group_unexpected_entries(results: list[Json]) -> dict[News, list[CauseEntry]]:
    """Return the entries for each kind of news that occurs, the worst first."""
    entries = defaultdict[News | None, list[CauseEntry]](list)
    for cause in find_unexpected_causes(results):
        entries[cause.worst.news].append(_describe_cause(cause))
    # One crash can stop every check of an optimizer, and is listed once.
    others = defaultdict[tuple[object, ...], list[Json]](list)
    for result in (one for one in results if not one["ok"] and one["verdict"] != "fail"):
        key = result["optimizer"], result["verdict"], result["expected"], _get_headline(result)
        others[key].append(result)
    for group in others.values():
        entries[classify_result(group[0])].append(_describe_results(group))
    return {news: entries[news] for news in News if news in entries}


def list_expected_entries(results: list[Json]) -> list[CauseEntry]:
    failures = (failure for result in results for failure in list_failures(result) if failure.ok)
    return [_describe_cause(cause) for cause in group_failures(failures)]


def _describe_cause(cause: Cause) -> CauseEntry:
    worst = cause.worst
    links = dict.fromkeys(
        ResultLink(failure.optimizer, failure.check, failure.conditions, "fail", failure.news)
        for failure in cause.failures
    )
    return CauseEntry(worst.check, worst.headline, list(links), worst.location, worst.source)


def _describe_results(results: list[Json]) -> CauseEntry:
    """`results` are of one optimizer, and share a verdict other than `fail`."""
    first, checks = results[0], format_list([result["check"] for result in results], 3)
    link = ResultLink(
        first["optimizer"], first["check"], "", first["verdict"], classify_result(first)
    )
    title = f"{checks}: {first['verdict']}, {describe_expectation(first)}"
    return CauseEntry(
        title, _get_headline(first), [link], first.get("location"), first.get("source")
    )


def _get_headline(result: Json) -> str:
    return str(result["message"]).partition("\n")[0]
