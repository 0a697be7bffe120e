"""Rebuild docs/images/violation.svg, the README's plot: python -m benchmarks.plot_violation"""

from functools import partial
from pathlib import Path

import torch

import adaprops
from adaprops.base.files import write_text
from adaprops.report.charts import build_spectrum_chart
from adaprops.report.figures import render_svg_file

amsgrad = partial(torch.optim.Adam, amsgrad=True)
(result,) = adaprops.check(amsgrad, checks=["loewner_monotone"]).results
print(result)
if result.verdict != "fail":
    raise SystemExit("AMSGrad no longer fails, so the README needs another example")

plot = render_svg_file(build_spectrum_chart(result.evidence["spectrum"]))
write_text(Path(__file__).parents[1] / "docs" / "images" / "violation.svg", plot)
