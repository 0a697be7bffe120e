"""The speed gate: matches a run's optimizers with a baseline, and updates the baseline."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from adaprops.base.errors import UsageError
from adaprops.base.files import get_file_size, lock_file
from adaprops.bench.baseline import SpeedEntry, read_baseline, write_baseline


class SpeedGate:
    """The speed baseline at `path`.

    Args:
        path: The baseline file. It must exist unless `update` is set.
        update: Record this run instead of comparing it.
        partial: Allow optimizers in the baseline to be absent from the run.
    """

    def __init__(self, path: Path, *, update: bool, partial: bool) -> None:
        self._path, self.updating, self._partial = path, update, partial
        self._entries = self._read_entries()

    def get_entry(self, name: str) -> SpeedEntry | None:
        """Return the entry to compare optimizer `name` with, or None if it is new or updating."""
        return None if self.updating else self._entries.get(name)

    def list_mismatches(self, names: Collection[str]) -> list[str]:
        """Return a message for each optimizer that is in only one of `names` and the baseline."""
        new = [name for name in names if name not in self._entries]
        return [f"{name}: not in the baseline: record it with --update" for name in new] + [
            f"{name}: in the baseline, but not in this run: drop it with --update"
            for name in self._list_removed(names)
        ]

    def list_outdated(self, names: Collection[str]) -> list[str]:
        """Return the `names` whose entries have neither a long run nor counted waits."""
        entries = {name: entry for name in names if (entry := self.get_entry(name))}
        return [name for name, e in entries.items() if not (e.counts_waits or e.long_run)]

    def update(
        self, names: Collection[str], entries: Mapping[str, SpeedEntry], provenance: dict[str, Any]
    ) -> None:
        """Write `entries`. An optimizer in `names` that has no new entry keeps its old one."""
        if entries:
            removed = self._list_removed(names)
            with lock_file(self._path):
                current = self._read_entries()  # again, since another run may have written to it
                kept = {name: entry for name, entry in current.items() if name not in removed}
                write_baseline(self._path, {**kept, **entries}, provenance)

    def _list_removed(self, names: Collection[str]) -> list[str]:
        return [] if self._partial else sorted(self._entries.keys() - set(names))

    def _read_entries(self) -> dict[str, SpeedEntry]:
        if not self.updating:
            return read_baseline(self._path)
        if not get_file_size(self._path):
            return {}
        try:
            return read_baseline(self._path)
        except UsageError as error:
            raise UsageError(
                f"{error}\n--update does not overwrite it: to start anew, delete it"
            ) from None
