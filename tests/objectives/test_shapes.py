"""`from_function` on lists of arrays, with a given gradient, and in many dimensions."""

import json

import autograd.numpy as anp
import numpy as np
import pytest

import adaprops
from adaprops.cases import decode, encode
from adaprops.objectives import Objective, Wells, from_function
from adaprops.objectives.source import has_only_loaded_functions

TARGET = np.array([[2.0, 0.0], [0.0, 1.0], [0.0, 0.0]])
START = [np.eye(3, 4) / 2, np.eye(4, 2) / 2 + 0.1]


def compute_loss(weights):
    first, second = weights
    decay = 0.1 * (anp.sum(first**2) + anp.sum(second**2))
    return (anp.sum((first @ second - TARGET) ** 2) + decay) / 2


def compute_gradients(weights):
    first, second = weights
    residual = first @ second - TARGET
    return [residual @ second.T + 0.1 * first, first.T @ residual + 0.1 * second]


@pytest.mark.parametrize(
    "arguments",
    [
        {"start": START},
        {"start": START, "grad": compute_gradients},
        {"start": START, "grad": lambda weights: compute_gradients(weights)},
        {"saddles": [[0 * layer for layer in START]]},
        {"saddles": [[0 * layer for layer in START]], "grad": compute_gradients},
    ],
)
def test_function_of_matrices_round_trips_through_json(arguments):
    objective = decode(json.loads(json.dumps(encode(from_function(compute_loss, **arguments)))))
    x, reference = np.concatenate(START, axis=None), from_function(compute_loss, start=START)
    assert objective.shapes == ((3, 4), (4, 2))
    assert objective.value(x) == pytest.approx(compute_loss(START))
    expected = np.concatenate(compute_gradients(START), axis=None)
    np.testing.assert_allclose(objective.grad(np.array([x, x])), [expected] * 2, atol=1e-12)
    np.testing.assert_allclose(objective.hessian(x), reference.hessian(x), atol=1e-7)


def test_loss_in_float32_torch_is_accepted():
    import torch

    def evaluate(weights):
        tensors = [torch.tensor(w, dtype=torch.float32, requires_grad=True) for w in weights]
        loss = (torch.relu(tensors[0]) @ tensors[1] - torch.tensor(TARGET).float()).square().sum()
        return loss.item(), torch.autograd.grad(loss, tensors)

    start = [layer + 0.05 for layer in START]
    objective = from_function(lambda w: evaluate(w)[0], start=start, grad=lambda w: evaluate(w)[1])
    assert 1 < objective.smoothness < 100


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"start": START, "grad": lambda w: [2 * g for g in compute_gradients(w)]}, "not the grad"),
        (
            {"start": START, "grad": lambda w: [g.T for g in compute_gradients(w)]},
            "returned shapes",
        ),
        ({"start": START[0]}, "give a vector, or a list of arrays"),
        ({"saddles": [START, START[::-1]]}, "same shapes"),
        ({"saddles": [[np.zeros((40, 40))]]}, "1 to 1024"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, expected):
    with pytest.raises(adaprops.UsageError, match=expected):
        from_function(compute_loss, **arguments)


def test_shapes_must_match_the_dimension():
    with pytest.raises(adaprops.UsageError, match="hold 3 elements"):
        Objective(Wells([1, 1, 1], [2, 0, 0]), shapes=[(2, 2)])


def test_saved_gradient_function_is_not_imported_by_a_baseline():
    saved = encode(from_function(compute_loss, start=START, grad=compute_gradients))
    assert has_only_loaded_functions(saved)
    saved["parameters"]["source"]["grad"]["function"] = "never_imported:function"
    assert not has_only_loaded_functions(saved)


@pytest.mark.slow
def test_only_checks_that_need_a_hessian_are_limited_in_size():
    objective = from_function(lambda w: anp.sum((w[0] - 1) ** 2), start=[np.zeros((40, 30))])
    checks = ["loewner_monotone", "local_diffeomorphism"]
    report = adaprops.check(adaprops.AdaDiag, checks, objectives=objective, profile="quick")
    assert [result.verdict for result in report.results] == ["pass", "undefined"]
    assert "limited to 1,024 dimensions" in report.results[1].message
