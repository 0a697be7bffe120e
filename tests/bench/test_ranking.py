"""The comparison is independent of default learning rates, and reproduces known results."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from adaprops import AdaDiag, AdaFull
from adaprops.backends import make_spec
from adaprops.bench.ranking import escapes
from adaprops.bench.ranking.goals import build_convergence_goal, build_escape_goal
from adaprops.bench.ranking.instances import build_instances
from adaprops.bench.ranking.learning_rates import configure_lr
from adaprops.bench.ranking.statistics import compute_confidence_interval, summarize_steps
from adaprops.bench.ranking.sweep import Goal, SweepRunner
from adaprops.bench.ranking.trials import run_comparison
from adaprops.objectives import bowl, from_function

QUICK_INSTANCES = build_instances("quick", 0, None, noisy=False)


class Descent:
    batched = True

    def __init__(self, lr=0.1):
        self.lr = lr

    def step(self, x, grad):
        return x - self.lr * grad


class AdaGrad:
    def __init__(self, lr=1.0):
        self.lr, self.sum = lr, 1.0

    def step(self, x, grad):
        self.sum = self.sum + grad**2
        return x - self.lr * grad / np.sqrt(self.sum)


def measure_steps(factory, problems=QUICK_INSTANCES, noise=0.0):
    result = run_comparison(make_spec(factory), problems, noise)
    return result["converge"]["steps"], result["escape"]["steps"]


@pytest.mark.slow
def test_steps_are_independent_of_default_lr_and_batching():
    expected = measure_steps(AdaDiag)
    assert measure_steps(partial(AdaDiag, lr=1e-3)) == expected
    assert measure_steps(partial(AdaGrad, 0.6)) == pytest.approx(expected, rel=0.01)


@pytest.mark.slow
def test_steps_are_independent_of_a_hard_coded_lr():
    assert measure_steps(lambda: Descent(1e-3)) == pytest.approx(
        measure_steps(lambda: Descent(0.4)), rel=0.01
    )


@pytest.mark.parametrize(("decay", "is_rescaled"), [(0, True), (0.01, False)])
def test_sweep_matches_an_optimizer_built_with_that_lr(decay, is_rescaled):
    spec = make_spec(partial(torch.optim.AdamW, weight_decay=decay))
    goal = replace(
        build_convergence_goal(QUICK_INSTANCES[0].objective, 1, 0.0, (0,)), budget=16, target=0
    )
    history = SweepRunner(spec).run_sweep(goal, [1e-3, 0.3]).history[:, 1, 0]
    x = torch.tensor(goal.starts[0])
    optimizer = torch.optim.AdamW([x], lr=0.3, weight_decay=decay)
    for residual in history:
        x.grad = torch.tensor(goal.objective.grad(x.numpy()))
        optimizer.step()
        assert residual == pytest.approx(
            goal.compute_residual(x.numpy()[None, None])[0, 0], rel=1e-6
        )
    assert (configure_lr(spec, 0.3).length_factor != 1) == is_rescaled


@pytest.mark.slow
def test_a_full_matrix_wins_only_once_an_ill_conditioned_problem_is_rotated():
    on_axes, rotated = QUICK_INSTANCES[:2], QUICK_INSTANCES[2:4]
    assert 5 * measure_steps(AdaFull, rotated)[0] < measure_steps(AdaDiag, rotated)[0]
    assert measure_steps(AdaFull, on_axes)[0] > measure_steps(AdaDiag, on_axes)[0]


@pytest.mark.slow
def test_another_seed_gives_other_problems_and_an_interval_that_overlaps():
    (a, b), (c, d) = (
        run_comparison(make_spec(Descent), problems, 0.0)["converge"]["steps_interval"]
        for problems in (QUICK_INSTANCES, build_instances("quick", 1, None, noisy=False))
    )
    assert a != c and max(a, c) < min(b, d)


def test_an_interval_covers_the_mean_of_all_draws_19_times_in_20():
    rng, strata = np.random.default_rng(0), np.repeat(np.arange(6), 3)
    draws = (10 * strata + (1 + strata) * rng.standard_normal(18) for _ in range(1000))
    covered = [
        low < 25 < high
        for _, low, high in (compute_confidence_interval(draw, strata) for draw in draws)
    ]
    assert 0.93 < np.mean(covered) < 0.98


def test_unsolved_run_counts_as_twice_the_budget():
    result = summarize_steps(np.array([[20, np.nan]] * 2), np.ones(2), [0, 0], budget=1000)
    assert (result["steps"], result["solved"]) == (200, 0.5)
    assert (
        summarize_steps(np.full((2, 2), np.nan), np.ones(2), [0, 0], budget=1000)["steps"] is None
    )


def test_step_count_matches_formula_and_ignores_overshoot():
    class ConstantUpdate(Descent):
        def step(self, x, grad):
            return x - 0.25

    goal = Goal(bowl(2), np.ones((1, 2)), lambda x: (x**2).mean(axis=-1), 1e-4, 100)
    step_counts = SweepRunner(make_spec(Descent)).run_sweep(goal, [0.01, 0.1, 0.5, 3]).steps[:, 0]
    np.testing.assert_array_equal(step_counts, [np.nan, 44, 7, np.nan])
    assert np.isnan(SweepRunner(make_spec(ConstantUpdate)).run_sweep(goal, [1]).steps).all()


def test_noise_has_the_stated_size_and_slows_a_run():
    received = []

    class NoUpdate(Descent):
        batched = False

        def step(self, x, grad):
            received.append(grad)
            return x

    goal = build_convergence_goal(bowl(64), 1, 0.3, (0,))
    SweepRunner(make_spec(NoUpdate)).run_sweep(goal, [1])
    exact = goal.objective.grad(goal.starts[0])
    noise = np.linalg.norm(np.array(received[-500:]) - exact, axis=1).mean()
    assert noise == pytest.approx(0.3 * np.linalg.norm(exact), rel=0.15)
    assert (
        measure_steps(Descent, QUICK_INSTANCES[:2], 0.3)[0]
        > 2 * measure_steps(Descent, QUICK_INSTANCES[:2], 0.1)[0]
    )


def test_run_that_raises_is_unsolved_and_reported():
    class RaisesOnLargeGradient(Descent):
        def step(self, x, grad):
            if np.abs(grad).max() > 1e4:
                raise FloatingPointError("too steep")
            return super().step(x, grad)

    result = run_comparison(make_spec(RaisesOnLargeGradient), QUICK_INSTANCES[:2], 0.0)
    assert result["converge"]["steps"] == measure_steps(Descent, QUICK_INSTANCES[:2])[0]
    assert "too steep" in result["raised"]["first"]


def test_gradient_descent_escape_steps_match_theory():
    result = escapes.measure_escapes(make_spec(Descent), 0)
    assert result["gamma"] == pytest.approx(result["rate"], rel=0.01)
    for sweep in result["sweeps"].values():
        assert sweep["median"] == pytest.approx(sweep["theory"], rel=0.02, abs=1)
    far = result["sweeps"]["distance"]["median"][-1]
    near = result["sweeps"]["distance"]["median"][0]
    assert near - far == pytest.approx(np.log(1e6) / np.log1p(0.3 * result["gamma"]), abs=2)


def test_sign_descent_has_no_theoretical_prediction(monkeypatch):
    class SignDescent(Descent):
        def step(self, x, grad):
            return x - self.lr * np.sign(grad)

    monkeypatch.setattr(escapes, "BUDGET", 50)
    assert (
        escapes.measure_escapes(make_spec(SignDescent), 0)["sweeps"]["distance"]["theory"] is None
    )


def test_user_objective_targets_the_local_minimum_of_each_start():
    def compute_tilted_well(x):
        return x[0] ** 4 / 4 + x[0] ** 3 / 6 - x[0] ** 2 / 2 + x[1] ** 2 / 2 + 3

    objective = from_function(compute_tilted_well, [[0, 0]], infimum=0)
    runner = SweepRunner(make_spec(Descent))
    for goal in (build_convergence_goal, build_escape_goal):
        assert np.isfinite(runner.run_sweep(goal(objective, 8, 0.0, (0,)), [0.1]).steps).all()
