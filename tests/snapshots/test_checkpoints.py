"""The baseline holds a checkpoint for each layout of the state, and today's code resumes it."""

import pytest

from adaprops.base.results import Verdict
from adaprops.snapshots.same_steps import compare_steps
from tests.snapshots.optimizers import ADAM, KAHAN, built
from tests.snapshots.test_same_steps import compare_edit, record_source

SET_STATE = "super().__setstate__(state)"
MIGRATION = """
        for own in self.state.values():
            if "square" in own:
                own["second"] = own.pop("square")"""
RENAMED_ERROR = '(t > 1 and state["rest"], state)[1].setdefault("rest"'

OPTAX = """
from typing import NamedTuple
import jax, optax

class State(NamedTuple):
    total: object

def Optimizer():
    def update(grads, state, params):
        state = State(jax.tree.map(lambda m, g: 0.9 * m + g, state[0], grads))
        return jax.tree.map(lambda m: -0.01 * m, state[0]), state
    return optax.GradientTransformation(lambda p: State(optax.tree.zeros_like(p)), update)
"""

MLX = """
import mlx.core as mx, mlx.optimizers

class Optimizer(mlx.optimizers.Optimizer):
    def init_single(self, parameter, state):
        state["total"] = mx.zeros_like(parameter)

    def apply_single(self, gradient, parameter, state):
        state["total"] = 0.9 * state["total"] + gradient
        return parameter - 0.01 * state["total"]
"""


def compare_renamed(source, old, new, recorded=None):
    return compare_steps(built(source.replace(old, new)), record_source(recorded or source))


@pytest.mark.parametrize(
    ("source", "old", "new", "words"),
    [
        (ADAM, '"v"', '"second"', "checkpoint ran when recorded, and now raised KeyError"),
        (KAHAN, '"square"', '"second"', "only with the recorded checkpoint"),
        (KAHAN, 'state.setdefault("error"', RENAMED_ERROR, "bfloat16"),
        pytest.param(OPTAX, "total", "momentum", "now raised KeyError", marks=pytest.mark.slow),
        pytest.param(MLX, "total", "momentum", "the recorded checkpoint", marks=pytest.mark.slow),
    ],
    ids=["raises", "silently reset", "half precision only", "optax", "mlx"],
)
def test_a_renamed_state_key_is_red(source, old, new, words):
    assert compare_edit(source).verdict == Verdict.PASS
    result = compare_renamed(source, old, new)
    assert result.verdict == Verdict.FAIL
    assert words in result.message


def test_a_migration_keeps_a_renamed_key_green():
    renamed = KAHAN.replace('"square"', '"second"')
    result = compare_renamed(renamed, SET_STATE, SET_STATE + MIGRATION, KAHAN)
    assert result.verdict == Verdict.PASS, result.message


def test_a_new_group_key_needs_a_default_for_old_checkpoints():
    source = KAHAN.replace("dict(lr=lr,", "dict(lr=lr, eps=1e-8,")
    source = source.replace("+ 1e-8", '+ group["eps"]')
    assert "KeyError" in compare_renamed(source, "", "", KAHAN).message
    migration = "\n        for group in self.param_groups: group.setdefault('eps', 1e-8)"
    assert compare_renamed(source, SET_STATE, SET_STATE + migration, KAHAN).verdict == Verdict.PASS


@pytest.mark.slow
def test_a_state_that_is_not_data_is_reported():
    result = compare_edit(KAHAN.replace("wide = ", 'state["range"] = range(3); wide = '))
    assert result.verdict == Verdict.PASS
    assert "a state has no checkpoint: it holds a range" in result.message
