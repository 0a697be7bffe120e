"""Reports on a run, as Markdown or as one HTML file. Only HTML needs the `report` extra."""

from importlib.util import find_spec

from adaprops.base.errors import UsageError
from adaprops.report.bench.job_summary import render_bench_markdown
from adaprops.report.job_summary import markdown
from adaprops.report.summary import Json

__all__ = ["markdown", "render_bench_html", "render_bench_markdown", "render_html", "require_html"]


def require_html(output: str = "an HTML report") -> None:
    """Raise UsageError before a run if `output` could not be rendered after it."""
    if missing := [name for name in ("jinja2", "contourpy") if find_spec(name) is None]:
        raise UsageError(
            f"{output} needs {' and '.join(missing)}: install adaprops with its `report` "
            'extra (pip install ".[report]" in a clone), or ask for Markdown'
        )


def render_html(data: Json) -> str:
    require_html()
    from adaprops.report.pages import render_verdict_page

    return render_verdict_page(data)


def render_bench_html(data: Json) -> str:
    require_html()
    from adaprops.report.pages import render_bench_page

    return render_bench_page(data)
