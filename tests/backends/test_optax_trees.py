"""Transformations that want more than one bare array."""

from functools import partial

import numpy as np
import optax
import pytest

import adaprops
from adaprops.backends import Group, build_trainer, isolate, list_choices, make_spec

LABELS = {"head": {"b": "plain", "w": "plain"}, "body": {"b": "frozen", "w": "adaptive"}}
GRADIENTS = np.random.default_rng(0).normal(size=(7, 3))


def partitioned(plain=optax.sgd(0.1), labels=LABELS):  # noqa: B008
    parts = {"adaptive": optax.adam(0.1), "plain": plain, "frozen": optax.set_to_zero()}
    return optax.partition(parts, labels)


def end_of_run(subject):
    with isolate(subject, 0):
        trainer = build_trainer(subject, [Group([np.ones(3)])])
        for grad in GRADIENTS:
            trainer.step([grad])
        return trainer.values()[0]


def end_by_hand(transformation, params, tree=lambda grad: grad):
    state = transformation.init(params)
    for grad in GRADIENTS.astype(np.float32):
        updates, state = transformation.update(tree(grad), state, params)
        params = optax.apply_updates(params, updates)
    return params


@pytest.mark.parametrize(
    "given",
    [
        optax.MultiSteps(optax.sgd(0.01), 3),
        lambda: optax.MultiSteps(optax.sgd(0.01), 3),
        partial(optax.MultiSteps, every_k_schedule=3),
    ],
)
def test_multi_steps_is_driven(given):
    assert np.allclose(end_of_run(make_spec(given)), 1 - 0.01 * GRADIENTS[:6].sum(0) / 3)


def test_lookahead_is_driven_through_its_fast_parameters():
    ahead = optax.lookahead(optax.sgd(0.1), 3, 0.5)
    expected = end_by_hand(ahead, optax.LookaheadParams.init_synced(np.ones(3, np.float32)))
    assert np.allclose(end_of_run(make_spec(ahead)), expected.fast, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("labels", [LABELS, lambda params: LABELS])
def test_each_kind_of_leaf_in_a_partition_is_driven(labels):
    subject = make_spec(partitioned(labels=labels))
    assert list_choices(subject) == {"leaf": ("body/w", "head/b")}
    for leaf, inner in (("body/w", optax.adam(0.1)), ("head/b", optax.sgd(0.1))):
        expected = end_by_hand(inner, np.ones(3, np.float32))
        assert np.allclose(end_of_run(subject.with_options({"leaf": leaf})), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("mask", "params"),
    [
        ({"b": False, "w": True}, None),
        (lambda params: {name: name != "bias" for name in params.keys()}, None),  # noqa: SIM118
        (lambda p: {"a": p["a"].size > 0, "z": False}, {"a": np.ones((2, 2)), "z": np.ones(2)}),
    ],
)
def test_a_masked_decay_acts_on_the_first_leaf(mask, params):
    masked = adaprops.from_optax(optax.adamw(0.1, weight_decay=0.5, mask=mask), params=params)
    expected = end_by_hand(optax.adamw(0.1, weight_decay=0.5), np.ones(3, np.float32))
    assert np.allclose(end_of_run(masked), expected, atol=1e-5)
    assert len(list_choices(masked)["leaf"]) == 2


@pytest.mark.slow
def test_a_leaf_that_a_mask_lets_go_uphill_is_found(project):
    forgetful = optax.masked(optax.sgd(0.1), {"b": False, "w": True})  # b gets the raw gradient
    [result] = adaprops.check(forgetful, checks=["descends"], profile="quick").results
    assert (result.verdict, result.counterexample["options"]) == ("fail", {"leaf": "b"})


@pytest.mark.slow
def test_a_decay_that_is_masked_off_one_leaf_is_no_fault(project):
    def masked(weight_decay=0.1):
        return optax.chain(
            optax.add_decayed_weights(weight_decay, {"b": False, "w": True}), optax.sgd(0.1)
        )

    off = make_spec(masked).with_options({"leaf": "b"})
    assert adaprops.check(off, checks=["follows_settings"], vary_options=False).ok
