"""The tables and the method of `bench --part train`."""

import math
from collections.abc import Iterator

from adaprops.base.formatting import format_count
from adaprops.report.bench.tables import Cell, Table, format_goal
from adaprops.report.summary import Json

_COLUMNS = ["steps", "time", "reached", "final loss", "learning rate", "rates that work"]


def get_entries(results: list[Json], task: str) -> dict[str, Json]:
    """Return each optimizer's figures on the task, if it has any, the fewest steps first."""
    entries = {result["optimizer"]: result.get("train", {}).get(task) for result in results}
    measured = [(name, entry) for name, entry in entries.items() if entry and not entry["skipped"]]
    return dict(sorted(measured, key=lambda pair: _get_sort_key(pair[1])))


def get_tasks(data: Json) -> Json:
    tasks: Json = data.get("method", {}).get("train", {}).get("tasks", {})
    return tasks


def build_tables(results: list[Json], tasks: Json) -> list[Table]:
    return [
        Table(
            f"Training the {name}: {format_count(task['parameters'], 'parameter')}, to a "
            f"validation loss of {task['target_loss']:g} in {format_count(task['steps'], 'step')}",
            _COLUMNS,
            {optimizer: _build_row(e) for optimizer, e in get_entries(results, name).items()},
        )
        for name, task in tasks.items()
    ]


def list_remarks(results: list[Json]) -> Iterator[tuple[str, str]]:
    for result in results:
        for task, entry in result.get("train", {}).items():
            for text in entry.get("notes", [f"skipped on the {task}, as {entry['skipped']}"]):
                yield result["optimizer"], text


def describe_method(method: Json) -> list[str]:
    return [
        "Every optimizer gets the same initial parameters, minibatches and float32 gradients. Its "
        f"learning rate rises linearly for {method['warmup']:.0%} of the steps, and then follows "
        f"a cosine to 0. {method['tuning_runs']} runs choose the peak learning rate, and the "
        f"figures come from {method['seeds']} other seeds. Its other settings stay as given.",
        "Steps are counted until the validation loss stays at or below the target. Steps and time "
        "are geometric means, in which a run that misses the target counts as twice its length. "
        "The range beside each is a 95% interval over seeds, at the chosen learning rate. Time "
        "is the CPU time of the gradients and the updates, without validation.",
        "The rates that work are the smallest and the largest that reached the target during "
        "tuning. These networks are small and their runs short: the order may differ at scale.",
    ]


def _get_sort_key(entry: Json) -> tuple[float, float]:
    final_loss = entry["curve"]["median"][-1]
    return entry["steps"] or math.inf, math.inf if final_loss is None else final_loss


def _build_row(entry: Json) -> list[Cell]:
    loss, rate, working = entry["curve"]["median"][-1], entry["rate"], entry["working_rates"]
    return [
        *format_goal(entry),
        Cell("diverged") if loss is None else Cell(f"{loss:.3g}", loss),
        Cell(f"{rate:.2g}", rate),
        Cell("{:.2g} to {:.2g}".format(*working), working[1] / working[0])
        if working
        else Cell("none"),
    ]
