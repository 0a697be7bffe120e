"""The tables of a benchmark run, independent of the output format."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import geometric_mean, median

from adaprops.base.formatting import format_bytes, format_count, format_duration, format_steps
from adaprops.report.summary import Json

SWEEP_LABELS = {
    "distance": "starting distance",
    "curvature": "negative curvature",
    "dimension": "dimension",
    "links": "saddles in a chain",
}
# The title, the JSON key and the formatter of each metric of the part `small`.
SMALL_TENSOR_METRICS: list[tuple[str, str, Callable[[float], str]]] = [
    ("Time per step", "seconds_per_step", format_duration),
    ("Peak memory", "peak_bytes", format_bytes),
]
_HARDEST_INDICES = {"distance": 0, "curvature": 0, "dimension": -1, "links": -1}  # in each sweep
_MIN_ILL_CONDITION = 100


@dataclass(frozen=True)
class Cell:
    text: str = "–"
    sort_key: float | None = None
    note: str = ""  # such as a confidence interval

    def __str__(self) -> str:
        return f"{self.text} ({self.note})" if self.note else self.text


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: dict[str, list[Cell]]  # by optimizer

    def get_column(self, heading: str) -> dict[str, Cell]:
        return {name: cells[self.columns.index(heading)] for name, cells in self.rows.items()}


def build_ranking_tables(ranked: list[Json]) -> list[Table]:
    """An optimizer outranks another only if its whole interval is lower."""
    estimates = [result["converge"] for result in ranked]
    upper_bounds = [estimate["steps_interval"][1] for estimate in estimates if estimate["steps"]]
    converge_rows, escape_rows = {}, {}
    for result in ranked:
        lower_bound = result["converge"].get("steps_interval", [math.inf])[0]
        rank = 1 + sum(upper_bound < lower_bound for upper_bound in upper_bounds)
        decades = result["rates"]["decades"]
        interval = " to ".join(f"{bound:.1f}" for bound in result["rates"]["decades_interval"])
        converge_rows[result["optimizer"]] = [
            Cell(str(rank), rank),
            *format_goal(result["converge"]),
            Cell(f"{decades:.1f} decades", decades, interval),
        ]
        if _is_measured(result["escape"]):
            escape_rows[result["optimizer"]] = format_goal(result["escape"])
    return [
        Table("Converging", ["rank", "steps", "time", "solved", "rates that work"], converge_rows),
        Table("Leaving a saddle", ["steps", "time", "left"], escape_rows),
    ]


def build_breakdown_tables(ranked: list[Json], method: Json) -> list[Table]:
    """Return the steps to converge, by each attribute in which the problems differ."""
    classifiers: dict[str, Callable[[Json], str | None]] = {
        "conditioning": _classify_conditioning,
        "dimension": lambda problem: f"d = {problem['dim']}",
        "family": lambda problem: None if method["objectives"] else problem["family"],
    }
    tables = []
    for attribute, classify in classifiers.items():
        groups = [classify(problem) for problem in method["problems"]]
        columns = sorted({group for group in groups if group}, key=lambda text: (len(text), text))
        rows = {
            result["optimizer"]: [
                _average_group(result["runs"], groups, column, method) for column in columns
            ]
            for result in ranked
        }
        if len(columns) > 1:
            tables.append(Table(f"Steps to converge, by {attribute}", columns, rows))
    return tables


def _classify_conditioning(problem: Json) -> str | None:
    if problem["condition"] is None:
        return None
    if problem["condition"] < _MIN_ILL_CONDITION:
        return "well conditioned"
    return f"ill conditioned, {'rotated' if problem['rotated'] else 'on the axes'}"


def _average_group(runs: list[Json], groups: list[str | None], group: str, method: Json) -> Cell:
    pairs = zip(runs, groups, strict=True)
    counts = [count for run, run_group in pairs if run_group == group for count in run["converge"]]
    mean = geometric_mean(count or method["unsolved_steps"] for count in counts)
    return _format_step_cell(mean if any(counts) else None)


def build_noise_tables(results: list[Json]) -> list[Table]:
    levels = sorted({entry["level"] for result in results for entry in result.get("noise", ())})
    tables = []
    for goal, title, fraction_heading in (
        ("converge", "Steps to converge, under noise", "solved"),
        ("escape", "Steps to leave a saddle, under noise", "left"),
    ):
        rows = {}
        for result in results:
            entries = [entry for entry in result.get("noise", ()) if _is_measured(entry[goal])]
            if by_level := {entry["level"]: format_goal(entry[goal]) for entry in entries}:
                goals = (by_level.get(level, [Cell()] * 3) for level in levels)
                rows[result["optimizer"]] = [
                    cell for steps, _, fraction in goals for cell in (steps, fraction)
                ]
        columns = [text for level in levels for text in (f"noise of {level:.0%}", fraction_heading)]
        tables.append(Table(title, columns, rows))
    return tables


def build_saddle_tables(results: list[Json]) -> list[Table]:
    """Return the hardest point of each sweep. The charts show the other points."""
    rows, columns = {}, []
    for result in (result for result in results if "saddles" in result):
        cells = {}
        for name, index in _HARDEST_INDICES.items():
            sweep = result["saddles"]["sweeps"][name]
            heading = f"{SWEEP_LABELS[name]} {sweep['x'][index]:g}"
            cells[heading] = _format_step_cell(sweep["median"][index])
        columns, rows[result["optimizer"]] = list(cells), list(cells.values())
    return [Table("Steps to leave the hardest saddles", columns, rows)]


def build_cost_tables(results: list[Json], models: Json) -> list[Table]:
    tables = []
    for name, model in models.items():
        costs = {
            one["optimizer"]: one["cost"][name] for one in results if name in one.get("cost", ())
        }
        copy_seconds = _estimate_copy_seconds(costs.values())
        rows = {
            optimizer: _format_cost(cost, model, copy_seconds) for optimizer, cost in costs.items()
        }
        title = f"{name.capitalize()}: {format_count(model['parameters'], 'parameter')} in "
        title += format_count(model["tensors"], "tensor")
        if copy_seconds:
            title += f", copied in {format_duration(copy_seconds * model['parameters'])}"
        tables.append(Table(title, ["time per step", "in copies", "state per parameter"], rows))
    return tables


def _estimate_copy_seconds(costs: Iterable[Json]) -> float:
    """Return the median time to copy one parameter, as the one reference for all optimizers."""
    samples = [cost["copy_seconds"] / cost["parameters"] for cost in costs if not cost["skipped"]]
    return median(samples) if samples else 0.0


def _format_cost(cost: Json, model: Json, copy_seconds: float) -> list[Cell]:
    """`copy_seconds` is for one parameter."""
    if cost["skipped"]:
        return [Cell("skipped"), Cell(), Cell()]
    seconds, state_bytes = cost["seconds_per_step"], cost["state_bytes_per_parameter"]
    fraction = cost["parameters"] / model["parameters"]
    note = "" if fraction == 1 else f"on {min(100 * fraction, 99.9):.3g}% of the parameters"
    copies = copy_seconds and seconds / (copy_seconds * cost["parameters"])
    return [
        Cell(format_duration(seconds), seconds, note),
        Cell(f"{copies:,.1f}", copies) if copies else Cell(),
        Cell() if state_bytes is None else Cell(format_bytes(state_bytes), state_bytes),
    ]


def build_small_tensor_tables(results: list[Json]) -> list[Table]:
    dims = sorted({entry["dim"] for result in results for entry in result["dimensions"]})
    tables = []
    for title, key, format_value in SMALL_TENSOR_METRICS:
        rows = {}
        for result in (result for result in results if result["dimensions"]):
            values = {entry["dim"]: entry[key] for entry in result["dimensions"]}
            rows[result["optimizer"]] = [
                Cell(format_value(values[dim]), values[dim]) if dim in values else Cell()
                for dim in dims
            ]
        tables.append(Table(title, [f"d = {dim:,}" for dim in dims], rows))
    return tables


def build_gate_tables(results: list[Json]) -> list[Table]:
    rows = {}
    for result in (result for result in results if result["dimensions"] and not result["error"]):
        goals = result.get("fixed_problem", result)  # release 0.1.0 has them at the top level
        escape, converge = format_goal(goals["escape"]), format_goal(goals["converge"])
        rows[result["optimizer"]] = escape[:2] + converge[:2]
    columns = ["steps to leave", "time to leave", "steps to converge", "time to converge"]
    return [Table("At its own default rate", columns, rows)]


def format_goal(estimate: Json) -> list[Cell]:
    """Return cells for the steps, the time, and the fraction of runs that reached the goal."""
    cells = []
    for key, format_value, missing in (
        ("steps", format_steps, Cell("not reached")),
        ("seconds", format_duration, Cell()),
    ):
        value = estimate[key]
        interval = " to ".join(map(format_value, estimate.get(f"{key}_interval", ())))
        cells.append(Cell(format_value(value), value, interval) if value else missing)
    fraction = estimate.get("solved") or 0
    # One failed run in hundreds must not round to 100%.
    return [*cells, Cell(f"{fraction if fraction == 1 else min(fraction, 0.99):.0%}", fraction)]


def _format_step_cell(steps: float | None) -> Cell:
    return Cell(format_steps(steps), steps) if steps else Cell("not reached")


def _is_measured(estimate: Json) -> bool:
    return estimate["solved"] is not None
