"""The worker count and the report files, which `check` and `bench` share."""

import os
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from adaprops.base.errors import UsageError
from adaprops.base.files import format_json, get_file_size
from adaprops.base.shell import format_command
from adaprops.cli.report_files import is_shared_output, require_replaceable, write_report
from adaprops.project.replay import inline_counterexample
from adaprops.project.settings import Settings
from adaprops.report import require_html
from adaprops.report.blocks import MAX_COMMAND_LENGTH
from adaprops.report.portable import remove_absolute_paths, replace_replay_commands
from adaprops.report.provenance import collect_provenance, count_available_cores

Renderer = Callable[[dict[str, Any]], str]

_MAX_PAGE_COMMAND_LENGTH = 100_000  # Linux limits one argument to 131,072 bytes


def validate_output_paths(arguments: Namespace, baseline: Path | None) -> None:
    """Raise UsageError before a long run if a report or the baseline could not be written."""
    reports = [path for path in (arguments.json, arguments.html, arguments.markdown) if path]
    files = [*reports, *([baseline] if baseline else [])]
    if len({path.resolve() for path in files}) < len(files):
        raise UsageError("the reports and the baseline each need a file of their own")
    replaced = [path for path in reports if not is_shared_output(path)]
    for path in replaced + ([baseline] if baseline and arguments.update else []):
        directory = next(
            parent for parent in path.resolve().parents if get_file_size(parent) is not None
        )
        if get_file_size(path) is not None and not path.is_file():
            raise UsageError(f"cannot write {path}: it is not a regular file")
        if not (directory.is_dir() and os.access(directory, os.W_OK)):
            raise UsageError(f"cannot write {path}: {directory} is not a writable directory")
    pytest_options = (argument.partition("=") for argument in arguments.pytest_args)
    for path in replaced + [
        Path(file) for flag, _, file in pytest_options if flag == "--benchmark-json"
    ]:
        require_replaceable(path)
    if arguments.html:
        require_html()
    if arguments.figures:
        require_html("--figures")
        _require_writable_directory(arguments.figures)


def get_worker_count(arguments: Namespace, settings: Settings) -> int:
    jobs: int = (
        settings.jobs or count_available_cores() if arguments.jobs is None else arguments.jobs
    )
    if jobs < 1:
        raise UsageError(f"--jobs is {jobs}: give 1 or more")
    return jobs


def get_provenance(arguments: Namespace) -> dict[str, Any]:
    return collect_provenance(format_command(["adaprops", *arguments.argv]))


def write_outputs(
    arguments: Namespace, data: dict[str, Any], render_markdown: Renderer, render_html: Renderer
) -> None:
    """Write `data` in each format that `arguments` requests."""
    if not (arguments.json or arguments.markdown or arguments.html or arguments.figures):
        return
    data = data | {"provenance": get_provenance(arguments)}
    portable = remove_absolute_paths(data, keep_names=False)

    def write_document(path: Path, render: Renderer, max_command_length: int) -> None:
        """The reader of a page or a job summary lacks the files under .adaprops/."""
        inline = partial(inline_counterexample, max_length=max_command_length)
        write_report(path, render(replace_replay_commands(portable, inline)))

    with ExitStack() as stack:  # runs in reverse order, and continues after an error
        if arguments.figures:
            from adaprops.report.figures import write_figures  # needs the `report` extra

            stack.callback(write_figures, arguments.figures, portable)
        if arguments.html:
            stack.callback(write_document, arguments.html, render_html, _MAX_PAGE_COMMAND_LENGTH)
        if arguments.markdown:
            stack.callback(write_document, arguments.markdown, render_markdown, MAX_COMMAND_LENGTH)
        if arguments.json:
            data = remove_absolute_paths(data, keep_names=True)
            stack.callback(lambda: write_report(arguments.json, format_json(data)))


def _require_writable_directory(directory: Path) -> None:
    path = directory.resolve()
    existing = next(one for one in (path, *path.parents) if get_file_size(one) is not None)
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise UsageError(
            f"cannot write --figures {directory}: {existing} is not a writable directory"
        )
