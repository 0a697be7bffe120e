"""An xdist scheduler that keeps the checks that share an optimizer's runs in one worker."""

from collections.abc import Sequence
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling  # type: ignore[import-untyped]

from adaprops.plugin.items import COLLECTOR_ID, format_item_name
from adaprops.project.task import Task
from adaprops.workers.jobs import get_batch_key


class BatchScheduling(LoadScopeScheduling):  # type: ignore[misc]
    """Distributes the command's batches as units, and every other test by itself."""

    def __init__(self, config: pytest.Config, log: Any, tasks: Sequence[Task]) -> None:
        super().__init__(config, log)
        self._scopes = {
            f"{COLLECTOR_ID}::{format_item_name(task)}": repr(get_batch_key(task)) for task in tasks
        }

    def _split_scope(self, nodeid: str) -> str:
        return self._scopes.get(nodeid, nodeid)
