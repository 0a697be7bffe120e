"""Runs the examples in the README and the manual, each page in a folder of its own.

A `python` block is executed, and the blocks of a page share their names. A `python` or `toml` block
that opens with `# name.ext` is written to that file. In a `console` block each `$` line is run, and
must exit with 0, or with N if it ends in `# exits N`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.slow
@pages
def test_examples_run(page, project, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.syspath_prepend(project)
    names = {"__name__": "__main__"}
    for block in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        file = re.match(r"# ([\w/]+\.(?:py|toml))\n", block.content)
        if block.info in ("python", "toml") and file:
            Path(file[1]).parent.mkdir(exist_ok=True)
            Path(file[1]).write_text(block.content, encoding="utf-8")
        elif block.info == "python":
            exec(compile(block.content, f"{page.name}:{block.map[0]}", "exec"), names)
        elif block.info == "console":
            for command, status in re.findall(r"(?m)^\$ (.*?)(?:# exits (\d+))?$", block.content):
                done = subprocess.run(command, shell=True, capture_output=True, text=True)
                assert done.returncode == int(status or 0), f"{command}\n{done.stdout}{done.stderr}"


@pages
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8"))
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            slugs = [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
