"""The sections of a benchmark report: tables, remarks, and a description of the method."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from adaprops.base.formatting import format_count, format_list
from adaprops.report import glossary
from adaprops.report.bench import tables, training
from adaprops.report.bench.summary import build_overview_table, rank_results, sort_results
from adaprops.report.bench.tables import Table
from adaprops.report.summary import Json


@dataclass(frozen=True)
class Remark:
    names: str  # of the optimizers that it concerns
    text: str


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    tables: list[Table]
    method: list[str]  # paragraphs that Markdown does not escape, so without users' text
    remarks: list[Remark] = field(default_factory=list)


def build_sections(data: Json) -> list[Section]:
    """Return the sections that have a table row or a remark."""
    sections = (
        replace(section, tables=[table for table in section.tables if table.rows])
        for section in _build_all_sections(data)
    )
    return [section for section in sections if section.tables or section.remarks]


def _build_all_sections(data: Json) -> Iterator[Section]:
    results, ranked, method = sort_results(data), rank_results(data), data.get("method")
    if method:
        yield Section("summary", "Summary", [build_overview_table(data)], [])
        yield from _build_comparison_sections(ranked, method)
        yield _build_noise_section(results, method)
        yield _build_saddle_section(results, method["saddles"])
        yield _build_cost_section(results, method)
    if tasks := training.get_tasks(data):
        yield Section(
            "train",
            "Training small networks",
            training.build_tables(results, tasks),
            training.describe_method(data["method"]["train"]),
            _group_remarks(training.list_remarks(results)),
        )
    yield Section(
        "small",
        "Cost on one small tensor",
        tables.build_small_tensor_tables(results),
        [
            "The best of several runs of 200 steps on d float64 elements, and the peak memory of "
            "such a run. At these sizes most of the time is Python's overhead.",
            "A dash is a size that was not tried, because a step took over 1 ms or the previous "
            "size used over 32 MB.",
        ],
    )
    if not method or method["gated"]:
        yield Section(
            "fixed",
            "The speed gate's problem",
            tables.build_gate_tables(results),
            [
                "One start on one problem, within 5,000 steps. Each optimizer gets that problem at "
                "a size of its own, fitted to its default rate. So these figures show a change in "
                "one optimizer, and cannot rank several."
            ],
        )


def _build_comparison_sections(ranked: list[Json], method: Json) -> Iterator[Section]:
    if not ranked:
        return
    problem_count = format_count(len(method["problems"]), "problem")
    dims = format_list([*map(str, sorted({problem["dim"] for problem in method["problems"]}))])
    source = "on your objectives" if method["objectives"] else "with known minima and saddles"
    trial_count = max(run["tuning_runs"] for result in ranked for run in result["runs"])
    yield Section(
        "compare",
        "The comparison",
        tables.build_ranking_tables(ranked),
        [
            f"Every optimizer gets the same {problem_count} {source}, with d = {dims}. Its "
            f"default learning rate plays no part: {trial_count} trial runs choose a rate for each "
            f"problem, and the figures come from {method['starts']} fresh starts. Its other "
            "settings stay as given. Small problems do not predict a rank in training a large "
            "network.",
            f"A run has converged when its loss above the minimum has fallen "
            f"{method['fall']:,.0f}-fold, and stays there for {method['stay']} steps. "
            f"{glossary.SADDLE} A run that starts {method['offset']:g} length scales from one has "
            "left it when the loss is halfway down to the next minimum. It does so at the rate "
            "that converges best.",
            f"{_describe_averaging(method)} A rank counts only those whose whole interval is "
            "lower. Time is the steps times the CPU time of one step with its gradient, which at "
            "these sizes is mostly the framework's overhead. Its interval excludes timing noise.",
            f"A rate works if it converges in at most {method['works']} times the steps of the "
            "best one. One decade is a factor of 10, and more decades mean less need to tune.",
        ],
        _group_remarks(pair for result in ranked for pair in _list_caveats(result, [result])),
    )
    yield Section(
        "kinds",
        "By kind of problem",
        tables.build_breakdown_tables(ranked, method),
        [
            "The same runs, in groups. An ill-conditioned problem is 100 or 1,000 times as curved "
            "in one direction as in another. A rate for each coordinate can undo that on the axes, "
            "but not once the problem is rotated."
        ],
    )


def _build_noise_section(results: list[Json], method: Json) -> Section:
    noisy = [result for result in results if result.get("noise")]
    return Section(
        "noise",
        "With gradient noise",
        tables.build_noise_tables(results),
        [
            "Each gradient gets Gaussian noise, whose norm is this share of a typical gradient's "
            "at the start. The rate is tuned again at each level, on "
            f"{format_count(method['noisy_problems'], 'problem')}. Noise bounds the loss from "
            "below at any constant rate, so to converge here is to fall "
            f"{method['noisy_fall']:,.0f}-fold.",
            _describe_averaging(method),
        ],
        _group_remarks(pair for result in noisy for pair in _list_caveats(result, result["noise"])),
    )


def _describe_averaging(method: Json) -> str:
    return (
        f"A figure is the geometric mean over all runs. One that is not done in "
        f"{method['budget']:,} steps counts as {method['unsolved_steps']:,}, and “not reached” "
        "means that none was done. The range beside it is a 95% interval for other draws of such "
        "problems."
    )


def _list_caveats(result: Json, comparisons: list[Json]) -> Iterator[tuple[str, str]]:
    name = result["optimizer"]
    if comparisons[0]["rate_argument"] is None:
        yield name, "it takes no rate argument, so the problems' length scale was tuned instead"
    if raised := [comparison["raised"] for comparison in comparisons if comparison["raised"]]:
        count, total = (sum(entry[key] for entry in raised) for key in ("runs", "of"))
        yield (
            name,
            f"{count:,} of {total:,} runs raised, which counts as failure: {raised[0]['first']}",
        )


def _build_saddle_section(results: list[Json], defaults: Json) -> Section:
    return Section(
        "saddles",
        "What makes a saddle slow to leave",
        tables.build_saddle_tables(results),
        [
            f"The median steps to get {defaults['radius']:g} away from a saddle, within "
            f"{defaults['budget']:,}, from 8 starts. One thing changes at a time, from a distance "
            f"of {defaults['distance']:g}, a negative curvature of {defaults['curvature']:g} and "
            f"{defaults['dimension']} dimensions. On a chain, each saddle leads near the next.",
            "Each optimizer keeps one rate: the smallest that works on that default problem. So "
            "compare the slopes of the lines, more than their offsets.",
            "The theory is for a step of −γ·gradient with a fixed, stable γ, as gradient descent "
            "and an AdaGrad take beside a saddle. The distance then grows by a factor of "
            "1 + γ·curvature at each step. Other optimizers get no line.",
        ],
    )


def _build_cost_section(results: list[Json], method: Json) -> Section:
    remarks = (
        (result["optimizer"], text)
        for result in results
        for model, cost in result.get("cost", {}).items()
        for text in cost.get(
            "notes", [f"skipped on the {model.removeprefix('your ')}, as {cost['skipped']}"]
        )
    )
    return Section(
        "cost",
        "Cost at real sizes",
        tables.build_cost_tables(results, method["models"]),
        [
            "The mean CPU time of the optimizer's own step in float32, on random gradients, with "
            "periodic work averaged in. One copy of the parameters is about the least that a step "
            "can take. Every step is divided by the same time for a copy: the median of "
            "all its measurements in this run.",
            "State is what it keeps between steps. One float32 for each parameter is 4 B.",
        ],
        _group_remarks(remarks),
    )


def _group_remarks(pairs: Iterable[tuple[str, str]]) -> list[Remark]:
    """Merge the (optimizer, text) pairs that have the same text."""
    names = defaultdict(list)
    for name, text in dict.fromkeys(pairs):
        names[text].append(name)
    return [Remark(", ".join(group), text) for text, group in names.items()]
