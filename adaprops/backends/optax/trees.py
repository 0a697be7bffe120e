"""The model's pytree that a mask or a partition expects, and which of its leaves to check."""

import re
import traceback
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from adaprops.backends.isolation import isolate
from adaprops.backends.optax.compilation import build_transformation
from adaprops.backends.spec import OptimizerSpec, Requirement, Requirements, cache_per_spec
from adaprops.base.containment import attempted
from adaprops.base.errors import unknown

# For a function that goes through the names that it is given.
LAYER = Requirement(
    "a layer's names", {"labels": {"bias": False, "kernel": True}}, is_additive=False
)
_MISMATCH = re.compile(r"Expected [\w ]+, got|pytree|(key|arity|node type) mismatch")
_PROBE_STEPS = 8  # enough to get past an accumulation, or the 0 that opens a warm-up


def make_labels(params: Any) -> Any:
    """A tree of the structure of `params` that marks its matrices, or None if it is no tree."""
    labels = jax.tree.map(lambda param: getattr(param, "ndim", 2) > 1, params)
    return labels if _is_labels(labels) else None


def infer_trees(error: BaseException) -> list[Requirement]:
    """The masks and labels among the local variables where two trees did not match."""
    if not _MISMATCH.search(str(error)):
        return []
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    trees = [value for frame in frames for value in _list_locals(frame) if _is_labels(value)]
    trees.sort(key=lambda tree: -len(jax.tree.leaves(tree)))
    requirements = (
        Requirement(f"parameters in the tree {jax.tree.structure(tree)}", {"labels": tree})
        for tree in trees
    )
    return list(dict.fromkeys(requirements))


def get_tree_options(spec: OptimizerSpec, requirements: Requirements) -> dict[str, Any]:
    """The trainer's options `labels` and `leaf_index`, if it needs a tree."""
    if (labels := _choose_labels(spec, requirements)) is None:
        return {}
    paths = list(_flatten_labels(labels))
    if (leaf := spec.options.get("leaf") or list_leaf_kinds(spec, requirements)[0]) not in paths:
        raise unknown("leaf", leaf, paths)
    return {"labels": labels, "leaf_index": paths.index(leaf)}


@cache_per_spec
def list_leaf_kinds(spec: OptimizerSpec, requirements: Requirements) -> tuple[str, ...]:
    """One path for each way in which leaves are updated: descending ones first, no frozen ones."""
    if (tree := _choose_labels(spec, requirements)) is None:
        return ()
    labels, transformation = _flatten_labels(tree), build_transformation(spec)
    updates = dict.fromkeys(labels, np.full(1, -1.0))
    # A step may have further requirements, and then only the labels tell leaves apart.
    with isolate(spec, 0), attempted(), jax.disable_jit():
        updates = dict(zip(labels, _sum_updates(transformation, tree), strict=True))
    paths = [path for path in labels if updates[path].any()] or list(labels)
    kinds: dict[tuple[Any, bytes], str] = {}
    for path in sorted(paths, key=lambda path: (updates[path].sum() >= 0, labels[path] is False)):
        kinds.setdefault((labels[path], updates[path].tobytes()), path)
    return tuple(kinds.values())


def _choose_labels(spec: OptimizerSpec, requirements: Requirements) -> Any:
    """The user's tree, or else the largest that was inferred."""
    if "labels" in spec.trainer_options:
        return spec.trainer_options["labels"]
    trees = (each.trainer_options.get("labels") for each in requirements - {LAYER})
    default = LAYER.trainer_options["labels"] if LAYER in requirements else None
    found = [tree for tree in trees if tree is not None]
    return max(found, key=lambda tree: len(jax.tree.leaves(tree)), default=default)


def _sum_updates(transformation: Any, labels: Any) -> list[Any]:
    params = jax.tree.map(lambda _: jnp.array([[1.0, 0.5], [0.25, 2.0]]), labels)
    state, total = transformation.init(params), jax.tree.map(jnp.zeros_like, params)
    for _ in range(_PROBE_STEPS):
        updates, state = transformation.update(params, state, params)
        total = jax.tree.map(jnp.add, total, updates)
    return [np.asarray(update) for update in jax.tree.leaves(total)]


def _flatten_labels(labels: Any) -> dict[str, Any]:
    found = jax.tree_util.tree_leaves_with_path(labels)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): label for path, label in found}


def _list_locals(frame: Any) -> Iterator[Any]:
    if not frame.f_globals.get("__name__", "").startswith(("adaprops.", "jax.")):
        yield from (v for v in frame.f_locals.values() if not isinstance(v, Iterator))


def _is_labels(value: Any) -> bool:
    try:
        labels = jax.tree.leaves(value)
    except TypeError, ValueError:  # keys that cannot be sorted
        return False
    is_tree = bool(labels) and labels[0] is not value
    return is_tree and all(isinstance(label, int | str) for label in labels)
