"""The status, the headline and the winners of a benchmark run."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from adaprops.base.formatting import format_count, format_duration, format_list, format_steps
from adaprops.report.bench import tables, training
from adaprops.report.bench.tables import Cell, Table
from adaprops.report.summary import Json

type NameFormatter = Callable[[str], str]

# A cost has no confidence interval, so one within this factor of the best counts as tied.
_COST_TOLERANCE = 1.1
_FORMATTERS: dict[str, Callable[[float], str]] = {
    "steps": format_steps,
    "seconds": format_duration,
    "decades": "{:.1f} decades".format,
}


@dataclass(frozen=True)
class Winners:
    """The best optimizers by one metric. Each output format escapes the names in its own way."""

    metric: str
    names: list[str]  # the best, then those that are tied with it
    best_value: str

    def describe(self, format_name: NameFormatter = str) -> str:
        best, *tied = map(format_name, self.names)
        ties = f" Too close to call: {format_list(tied, 3)}." if tied else ""
        return f"{best}, with {self.best_value}.{ties}"


def get_errors(data: Json) -> dict[str, str]:
    return {result["optimizer"]: result["error"] for result in data["results"] if result["error"]}


def get_status(data: Json) -> tuple[bool, str]:
    """Return whether the run succeeded, and a message that says so."""
    total = format_count(len(data["results"]), "optimizer")
    if data["regressions"]:
        return False, f"The speed gate found {format_count(len(data['regressions']), 'problem')}"
    if errors := get_errors(data):
        return False, f"{len(errors):,} of {total} could not be measured"
    if data.get("interrupted"):
        return False, "The run was interrupted"
    return (True, f"{total} measured") if data["results"] else (False, "Nothing was measured")


def format_headline(data: Json, format_name: NameFormatter = str) -> str:
    ok, status = get_status(data)
    ranked = rank_results(data)
    best = _select_best({result["optimizer"]: result["converge"] for result in ranked}, "steps")
    if not ok or not best or data.get("method", {}).get("gated"):
        return status
    names = format_list([*map(format_name, best)], 2)
    if len(ranked) == 1:
        steps = format_steps(ranked[0]["converge"]["steps"])
        return f"{names} converges in {steps} {'step' if steps == '1' else 'steps'}"
    verb = "converges" if len(best) == 1 else "converge"
    return f"Of {len(ranked)} optimizers, {names} {verb} in the fewest steps"


def rank_results(data: Json) -> list[Json]:
    """Return the results that have the part `compare`, by ascending steps to converge."""
    results = [result for result in data["results"] if "runs" in result]
    return sorted(results, key=lambda result: result["converge"]["steps"] or math.inf)


def sort_results(data: Json) -> list[Json]:
    """Return all results: those of `rank_results` first, then the others in their given order."""
    return rank_results(data) + [result for result in data["results"] if "runs" not in result]


def list_winners(data: Json) -> list[Winners]:
    if len(data["results"]) < 2:
        return []
    return [*_find_step_winners(data), *_find_cost_winners(data)]


def build_overview_table(data: Json) -> Table:
    """Return the steps to each goal beside the cost of a step, if the run measured both."""
    converge, escape = tables.build_ranking_tables(rank_results(data))
    columns = {
        "steps to converge": converge.get_column("steps"),
        "steps to leave a saddle": escape.get_column("steps"),
        **_get_cost_columns(data),
    }
    columns = {heading: cells for heading, cells in columns.items() if cells}
    has_both = converge.rows and _get_cost_columns(data)
    rows = {
        name: [cells.get(name, Cell()) for cells in columns.values()]
        for name in (converge.rows if has_both else ())
    }
    return Table("Steps, time and memory", list(columns), rows)


def _get_cost_columns(data: Json) -> dict[str, dict[str, Cell]]:
    """Return the time and the memory on a real model, or else on the largest common tensor."""
    results, models = data["results"], data.get("method", {}).get("models", {})
    by_model = dict(zip(models, tables.build_cost_tables(results, models), strict=True))
    # The user's own shapes take precedence.
    for name in sorted(by_model, key=lambda name: not name.startswith("your ")):
        if by_model[name].rows:
            model = name if name.startswith("your ") else f"the {name}"
            headings = ("time per step", "state per parameter")
            return {f"{text} on {model}": by_model[name].get_column(text) for text in headings}
    columns = {}
    for table in tables.build_small_tensor_tables(results):
        for heading in reversed(table.columns):
            cells = table.get_column(heading)
            if all(cell.sort_key is not None for cell in cells.values()):
                columns[f"{table.title.lower()} at {heading}"] = cells
                break
    return columns


def _find_cost_winners(data: Json) -> Iterator[Winners]:
    for heading, cells in _get_cost_columns(data).items():
        # A time with a note is for a part of the model, so it is not comparable.
        values = {
            name: cell.sort_key
            for name, cell in cells.items()
            if cell.sort_key is not None and not cell.note
        }
        if names := sorted(values, key=values.__getitem__):
            best = [name for name in names if values[name] <= _COST_TOLERANCE * values[names[0]]]
            yield Winners(f"Least {heading}", best, cells[names[0]].text)


def _find_step_winners(data: Json) -> Iterator[Winners]:
    results, ranked = data["results"], rank_results(data)
    converge, escape, rates = (
        {result["optimizer"]: result[key] for result in ranked}
        for key in ("converge", "escape", "rates")
    )
    noisy = {result["optimizer"]: result["noise"][-1] for result in results if result.get("noise")}
    level = max((entry["level"] for entry in noisy.values()), default=0)
    noisiest = {name: entry["converge"] for name, entry in noisy.items() if entry["level"] == level}
    for metric, estimates, key in (
        ("Fewest steps to converge", converge, "steps"),
        ("Least time to converge", converge, "seconds"),
        ("Fewest steps to leave a saddle", escape, "steps"),
        (f"Fewest steps to converge under noise of {level:.0%}", noisiest, "steps"),
        ("Widest range of rates that work", rates, "decades"),
        *(
            (f"Fewest steps on the {task}", training.get_entries(results, task), "steps")
            for task in training.get_tasks(data)
        ),
    ):
        if names := _select_best(estimates, key):
            yield Winners(metric, names, _FORMATTERS[key](estimates[names[0]][key]))


def _select_best(estimates: dict[str, Json], key: str) -> list[str]:
    """Return the best optimizer by `key`, and those whose intervals overlap its interval."""
    names = [name for name in estimates if estimates[name][key]]
    names.sort(key=lambda name: estimates[name][key], reverse=key == "decades")
    intervals = {name: estimates[name][f"{key}_interval"] for name in names}
    low, high = intervals[names[0]] if names else (0, 0)
    return [name for name in names if intervals[name][0] <= high and low <= intervals[name][1]]
