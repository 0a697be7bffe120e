"""Draw docs/images/profile.svg from a benchmark: python -m benchmarks.plot_profile FILE.json"""

import json
import sys
from pathlib import Path

from adaprops.base.files import write_text
from adaprops.report.bench.charts import BenchCharts
from adaprops.report.figures import render_svg_file

data = json.loads(Path(sys.argv[1]).read_bytes())
for result in data["results"]:  # without their modules, so that the legend stays small
    result["optimizer"] = result["optimizer"].rpartition(":")[2]
image = Path(__file__).parents[1] / "docs" / "images" / "profile.svg"
write_text(image, render_svg_file(BenchCharts(data).build_performance_profile()))
