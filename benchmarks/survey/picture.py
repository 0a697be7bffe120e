"""A trapped run beside gradient descent from the same start."""

import numpy as np

from adaprops.backends import isolate
from adaprops.cases import decode
from adaprops.measure.run import Run, fresh_run, positions
from adaprops.report.axes import Axis
from adaprops.report.figures import render_svg_file
from adaprops.report.svg import Chart, Line
from adaprops.targets import load_target

_STEPS = 1024
_FLOOR = 1e-17


def picture(result):
    problem, subject = (
        decode(result["counterexample"])["problem"],
        load_target(result["optimizer"]).subject,
    )
    objective, start = problem.objective, problem.starts[0]
    with isolate(subject, problem.seed):
        trapped = positions(fresh_run(subject, objective, start).take(_STEPS))
    rate = 0.1 / objective.smoothness
    descent = positions(Run(lambda x, grad: x - rate * grad, start, objective.grad).take(_STEPS))
    saddle, steps = objective.nearest_saddle(trapped[-1]), np.geomspace(1, _STEPS, 40).astype(int)
    steps = np.union1d(steps, steps + 1)  # in pairs, so that a cycle of two shows both its points

    def line(path, style, label):
        distances = np.linalg.norm(np.vstack([start, path]) - saddle, axis=1) / objective.length
        return Line(steps, np.maximum(distances, _FLOOR)[steps - 1], style, label)

    name = result["optimizer"].partition(":")[2]
    return render_svg_file(
        Chart(
            f"{name} beside a strict saddle",
            Axis("step", log=True),
            Axis("distance from the saddle, in lengths", log=True),
            [line(descent, "c0 dashed", "gradient descent"), line(trapped, "dots failed", name)],
        )
    )
