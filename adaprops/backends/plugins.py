"""The adapters that installed packages register."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from adaprops.backends.framework import Framework
from adaprops.backends.returns import is_subclass
from adaprops.base.errors import UsageError
from adaprops.base.imports import importing

GROUP = "adaprops.adapters"


@cache
def registered() -> tuple[Framework, ...]:
    """Leaving a broken one out would hand its optimizers to another, for wrong verdicts."""
    return tuple(
        map(_load_adapter, sorted(entry_points(group=GROUP), key=lambda point: point.name))
    )


def _load_adapter(point: EntryPoint) -> Framework:
    owner = point.dist.name if point.dist else "its package"
    try:
        with importing(point.module):
            kind = point.load()
            framework: Framework | None = kind() if is_subclass(kind, (Framework,)) else None
        if framework is None:
            raise UsageError(f"{point.value} is not a subclass of adaprops.Framework")
    except UsageError as error:
        raise UsageError(
            f"the adapter {point.name!r} does not load, so fix or uninstall {owner}: {error}"
        ) from None
    return framework
