"""The charts of a benchmark run. An optimizer has the same line style in all of them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from adaprops.report.axes import Axis, Floats
from adaprops.report.bench import training
from adaprops.report.bench.summary import rank_results, sort_results
from adaprops.report.bench.tables import SMALL_TENSOR_METRICS, SWEEP_LABELS
from adaprops.report.summary import Json
from adaprops.report.svg import COLOUR_COUNT, Chart, Line

_MAX_BANDS = 4  # more would hide one another
_LABELLED_BEST, _LABELLED_WORST = 5, 3  # when there are more optimizers than colours
_CDF_POINTS = 48
_FRACTION_AXIS = Axis("share of the runs", limits=(-0.02, 1.02), format_tick="{:.0%}".format)
_STEP_AXIS = Axis("steps", log=True)


class BenchCharts:
    def __init__(self, data: Json) -> None:
        self._results, self._ranked = sort_results(data), rank_results(data)
        self._tasks = training.get_tasks(data)
        names = [result["optimizer"] for result in self._results]
        self._labelled = names
        if len(names) > COLOUR_COUNT:
            self._labelled = names[:_LABELLED_BEST] + names[-_LABELLED_WORST:]
        self._styles = {
            name: _choose_style(index)
            for index, name in enumerate(dict.fromkeys(self._labelled + names))
        }
        self._names_with_bands = names[:_MAX_BANDS]
        scope = f", for the first {_MAX_BANDS}" if len(names) > _MAX_BANDS else ""
        self._band_caption = (
            f"Lines are medians, and bands hold the middle half of the runs{scope}."
        )

    def build_charts(self, section_key: str) -> list[Chart]:
        builders = {
            "compare": self._build_comparison_charts,
            "noise": self._build_noise_charts,
            "saddles": self._build_saddle_charts,
            "small": self._build_small_tensor_charts,
            "train": self._build_training_charts,
        }
        return list(builders[section_key]()) if section_key in builders else []

    def build_performance_profile(self) -> Chart:
        step_counts = self._get_step_counts()
        with np.errstate(invalid="ignore"):
            ratios = np.nan_to_num(step_counts / step_counts.min(axis=0), nan=np.inf, posinf=np.inf)
        return self._build_chart(
            "Performance profile",
            Axis("steps, as a multiple of the best optimizer's", log=True),
            _FRACTION_AXIS,
            self._build_cdf_lines(ratios),
            "Higher is better. The left end is how often it is the fastest, and the right end how "
            "often it converges at all.",
        )

    def _build_comparison_charts(self) -> Iterator[Chart]:
        if len(self._ranked) > 1:
            yield self.build_performance_profile()
        yield self._build_chart(
            "Runs that have converged",
            _STEP_AXIS,
            _FRACTION_AXIS,
            self._build_cdf_lines(self._get_step_counts()),
            "Higher and further left is better.",
        )
        curves = {result["optimizer"]: result["curve"] for result in self._ranked}
        yield self._build_loss_chart("Loss", curves)

    def _build_noise_charts(self) -> Iterator[Chart]:
        curves: dict[float, dict[str, Json]] = {}
        for result in self._results:
            for entry in result.get("noise", ()):
                curves.setdefault(entry["level"], {})[result["optimizer"]] = entry["curve"]
        for level in sorted(curves):
            yield self._build_loss_chart(f"Loss under noise of {level:.0%}", curves[level])

    def _build_loss_chart(self, title: str, curves: dict[str, Json]) -> Chart:
        return self._build_chart(
            title,
            _STEP_AXIS,
            Axis("loss above the minimum", log=True),
            [self._build_median(name, curve["steps"], curve) for name, curve in curves.items()],
            f"The lowest so far, relative to the start, down to the target. {self._band_caption}",
        )

    def _build_saddle_charts(self) -> Iterator[Chart]:
        for key, label in SWEEP_LABELS.items():
            lines = []
            for result in (result for result in self._results if "saddles" in result):
                name, sweep = result["optimizer"], result["saddles"]["sweeps"][key]
                lines.append(self._build_median(name, sweep["x"], sweep))
                if sweep["theory"] and name in self._labelled:
                    theory = Line(sweep["x"], sweep["theory"], "predicted", "theory")
                    lines.append(replace(theory, name=f"theory for {name}", optimizer=name))
            axes = Axis(label, log=key != "links"), Axis("steps to leave", log=True)
            caption = f"A line ends where most runs had not left. {self._band_caption}"
            yield self._build_chart(f"Escape against {label}", *axes, lines, caption)

    def _build_small_tensor_charts(self) -> Iterator[Chart]:
        for title, key, format_value in SMALL_TENSOR_METRICS:
            lines = []
            for result in (result for result in self._results if result["dimensions"]):
                x, y = ([entry[name] for entry in result["dimensions"]] for name in ("dim", key))
                lines.append(self._build_line(result["optimizer"], x, y))
            yield self._build_chart(
                f"{title} against dimension",
                Axis("dimension", log=True),
                Axis(title.lower(), log=True, format_tick=format_value),
                lines,
                "Lower is better.",
            )

    def _build_training_charts(self) -> Iterator[Chart]:
        for task_name, task in self._tasks.items():
            curves, sweeps = [], []
            for name, entry in training.get_entries(self._results, task_name).items():
                curve, sweep = entry["curve"], entry["sweep"]
                curves.append(self._build_median(name, curve["steps"], curve))
                sweeps.append(self._build_line(name, sweep["rates"], sweep["losses"]))
            y_axis = _fit_loss_axis(task, curves + sweeps)
            for title, x_axis, lines, caption in (
                ("Loss curves", Axis("steps"), curves, self._band_caption),
                ("Final loss", Axis("peak learning rate", log=True), sweeps, "One seed each."),
            ):
                if lines:
                    x = np.concatenate([line.x for line in lines])
                    target = Line([x.min(), x.max()], [task["target_loss"]] * 2, "theory", "target")
                    title = f"{title} on the {task_name}"
                    yield self._build_chart(title, x_axis, y_axis, [*lines, target], caption)

    def _get_step_counts(self) -> Floats:
        """Return a row for each optimizer and a column for each run, with inf if unsolved."""
        return np.array(
            [
                [count or np.inf for run in result["runs"] for count in run["converge"]]
                for result in self._ranked
            ]
        )

    def _build_cdf_lines(self, samples: Floats) -> list[Line]:
        """Return the empirical distribution function of each row of `samples`."""
        x = np.geomspace(1, samples[np.isfinite(samples)].max(initial=2), _CDF_POINTS)
        fractions = (samples[:, None] <= x[:, None]).mean(axis=2).round(4)
        pairs = zip(self._ranked, fractions, strict=True)
        return [self._build_line(result["optimizer"], x.round(3), y) for result, y in pairs]

    def _build_line(self, name: str, x: ArrayLike, y: ArrayLike) -> Line:
        if name in self._labelled:
            return Line(x, y, self._styles[name], name, optimizer=name)
        return Line(x, y, f"{self._styles[name]} faint", "the others", name=name, optimizer=name)

    def _build_median(self, name: str, x: ArrayLike, quartiles: Json) -> Line:
        band = (quartiles["low"], quartiles["high"]) if name in self._names_with_bands else None
        return replace(self._build_line(name, x, quartiles["median"]), band=band)

    def _build_chart(self, title: str, x: Axis, y: Axis, lines: list[Line], caption: str) -> Chart:
        if len(self._labelled) < len(self._results):
            caption += (
                f" Only the first {_LABELLED_BEST} and the last {_LABELLED_WORST} in the tables "
                "are named."
            )
        back_to_front = sorted(
            lines, key=lambda line: ("faint" not in line.style, line.style == "predicted")
        )
        return Chart(title, x, y, back_to_front, caption)


def _choose_style(index: int) -> str:
    """Return CSS classes. Only the first 8 colours are distinct enough without a dash pattern."""
    colour = index % COLOUR_COUNT
    return f"c{colour}" if colour < 8 else f"c{colour} {'dash-dotted' if colour % 2 else 'dashed'}"


def _fit_loss_axis(task: Json, lines: list[Line]) -> Axis:
    """End the axis at the initial loss, so that a diverging run does not compress the others."""
    losses = [np.array(line.y, dtype=float) for line in lines]
    lowest = float(np.nanmin(np.concatenate([[task["target_loss"]], *losses])))
    limits = lowest - 0.05 * abs(lowest), task["initial_loss"]
    return Axis("validation loss", log=lowest > 0, limits=limits)
