"""Bounds memory by caching the runs and compiled code of only one optimizer at a time."""

from adaprops.backends import OptimizerSpec, clear_cache

_previous_spec: OptimizerSpec | None = None


def evict_other_caches(spec: OptimizerSpec) -> None:
    """Clear the previous optimizer's cache. pytest keeps every spec alive until it exits."""
    global _previous_spec
    if _previous_spec is not None and _previous_spec is not spec:
        clear_cache(_previous_spec)
    _previous_spec = spec
