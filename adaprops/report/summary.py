"""The content of a report that is common to every format, without markup."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from adaprops.base.formatting import format_count
from adaprops.base.news import News, classify_result
from adaprops.base.results import MAX_MESSAGE_LENGTH, Verdict, printable
from adaprops.report.triage import Triage

Json = dict[str, Any]


@dataclass(frozen=True)
class Grid:
    """The verdicts by optimizer and check. Rows with the most severe results come first."""

    checks: list[str]
    rows: dict[str, dict[str, Json]]  # a check that does not apply is missing from its row
    triage: Triage
    status: str  # "ok", "wrong", or "mild" if no unexpected result is severe
    headline: str
    totals: str
    counts: dict[str, int]  # of the verdicts that occur


def sanitize_data(data: Any) -> Any:
    """Return a report's data with every string escaped and truncated."""
    if isinstance(data, str):
        return printable(data, MAX_MESSAGE_LENGTH)
    if isinstance(data, dict):
        # A counterexample is shown as exact JSON, and truncated code would not run.
        code = {key: printable(data[key]) for key in ("script", "replay") if data.get(key)}
        return {
            sanitize_data(k): v if k == "counterexample" else sanitize_data(v)
            for k, v in data.items()
        } | code
    return [sanitize_data(item) for item in data] if isinstance(data, list) else data


def build_grid(data: Json) -> Grid:
    results = data["results"]
    rows: dict[str, dict[str, Json]] = {}
    for result in results:
        rows.setdefault(result["optimizer"], {})[result["check"]] = result
    triage = Triage.from_results(results)
    unexpected = triage.results
    severity_ranks = {r["optimizer"]: get_severity_rank(r) for r in reversed(unexpected)}
    counts = Counter(result["verdict"] for result in results)
    problems = data["problems"]
    if triage.is_severe or (unexpected and not problems):
        headline = triage.format_headline()
    elif problems:
        headline = f"The gate found {format_count(len(problems), 'problem')}"
    elif not results:
        headline = "Nothing was checked"
    else:
        headline = f"{format_count(len(results), 'verdict')}, none unexpected"
    longest_first = sorted(rows.values(), key=len, reverse=True)  # to keep the checks' order
    checks = list(dict.fromkeys(check for row in longest_first for check in row))
    verdict_counts = {verdict.value: counts[verdict] for verdict in Verdict if counts[verdict]}
    totals = (
        f"{format_count(len(rows), 'optimizer')} against {format_count(len(checks), 'check')}: "
    )
    totals += ", ".join(f"{number:,} {verdict}" for verdict, number in verdict_counts.items()) + "."
    if unexpected:
        total = format_count(len(results), "verdict")
        totals += f" With {len(unexpected):,} of {total} not as expected, the run is not green."
    has_failed = triage.is_severe or problems or not results
    return Grid(
        checks=checks,
        rows=dict(sorted(rows.items(), key=lambda row: severity_ranks.get(row[0], len(News)))),
        triage=triage,
        status="wrong" if has_failed else "mild" if unexpected else "ok",
        headline=headline,
        totals=totals if results else "",
        counts=verdict_counts,
    )


def get_severity_rank(result: Json) -> int:
    """Return 0 for the most severe. Unexpected results precede expected ones, then passes."""
    return [*News, None].index(classify_result(result)) + (len(News) if result["ok"] else 0)


def get_status_class(result: Json) -> str:
    """Return the CSS class of a verdict: "ok", "known", "mild" or "wrong"."""
    if (news := classify_result(result)) is None:
        return "ok"
    return "known" if result["ok"] else "wrong" if news.is_severe else "mild"


def list_cell_labels(result: Json) -> list[str]:
    """Return the labels that follow the verdict in a cell."""
    news = classify_result(result)
    categories = [str(news)] if news in (News.DEFECT, News.DESIGN, News.OUTSIDE) else []
    has_expectation = result["expected"] != Verdict.PASS or news is News.CHANGE
    return [describe_expectation(result), *categories] if has_expectation else categories


def describe_expectation(result: Json) -> str:
    """Return how the verdict relates to the expected one, or "" for an expected pass."""
    if result.get("unexcused"):
        return "in a new way"
    if not result["ok"]:
        return f"expected {result['expected']}"
    return "" if result["verdict"] == Verdict.PASS else "as expected"


def describe_unexecuted_lines(data: Json) -> dict[str, str]:
    """Return the coverage and the unexecuted line ranges of each optimizer that has any."""
    return {
        name: "\n".join(
            [f"{entry['run']:,} of {format_count(entry['lines'], 'line')} ran, but not:"]
            + [f"{file}: {ranges}" for file, ranges in entry["not_run"].items()]
        )
        for name, entry in data.get("coverage", {}).items()
        if entry["not_run"]
    }


def build_footer(data: Json) -> dict[str, str]:
    """Return the provenance lines of a report, by label."""
    source = data["provenance"]
    hardware = source["hardware"]
    cores = format_count(hardware["cores"], "core")
    return {
        "Command": source["command"],
        **({"Profile": f"{data['profile']}, seed {data['seed']}"} if "profile" in data else {}),
        "Versions": ", ".join(f"{name} {number}" for name, number in source["versions"].items()),
        "Hardware": f"{hardware['processor']}, {cores}, {hardware['system']}",
    }
