"""Line coverage of an optimizer's own code."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

LinesRun = dict[tuple[str, int], bool]  # whether each (file, line number) was executed


def summarize_coverage(parts: Iterable[LinesRun]) -> dict[str, Any]:
    """Merge `parts` into JSON that lists the unexecuted lines as ranges, such as "12-15, 20"."""
    merged: LinesRun = {}
    for part in parts:
        merged |= {
            line: was_executed or merged.get(line, False) for line, was_executed in part.items()
        }
    ranges: dict[str, list[str]] = {}
    for (file, was_executed), lines in groupby(
        sorted(merged), lambda line: (line[0], merged[line])
    ):
        first, *rest = (number for _, number in lines)
        if not was_executed:
            ranges.setdefault(file, []).append(f"{first}-{rest[-1]}" if rest else str(first))
    unexecuted = {file: ", ".join(parts) for file, parts in ranges.items()}
    return {"lines": len(merged), "run": sum(merged.values()), "not_run": unexecuted}
