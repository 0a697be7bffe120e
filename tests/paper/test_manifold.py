from functools import partial

import autograd.numpy as anp
import numpy as np
import pytest

from adaprops import AdaDiag, AdaFull, AdaNorm, UsageError, stable_manifold
from adaprops.objectives import Curved, Objective, Wells, factorization, from_function
from tests.zoo.base import Diagonal
from tests.zoo.sound import Constant
from tests.zoo.trapped import NeverMoves

WELL = Objective(Wells([1, 1], [2, 0]))
BENT = Objective(Curved([1, 1], [2, 0], axis=0, wave=[0, 1], bend=0.5))
RATE = 0.25


def path_from(optimizer, objective, x, steps):
    return np.array([x := optimizer.step(x, objective.grad(x)) for _ in range(steps)])


def parabolic(x):
    """Gradient descent at RATE keeps to the parabola v = s²/4.

    On it ∇f = (s, c·s²), so a step gives s' = (1 − RATE)·s and v' = s²/4 − RATE·c·s², which is
    s'²/4 for the c below.
    """
    s, v = x
    c, off = (2 - RATE) / 4, v - s**2 / 4
    along = s**2 / 2 + c * s**4 / 8
    return along + c * s**2 * off + off**4 / 4 - off**2 / 2


def test_it_matches_a_parabola_known_in_closed_form():
    objective = from_function(parabolic, saddles=[[0, 0]])
    s = np.array([-0.7, 0.2, 0.5])
    found = stable_manifold(
        partial(Constant, lr=RATE), objective, [0, 0], at=np.c_[s, 0 * s], accuracy=1e-5
    )
    assert np.abs(found.heights - s**2 / 4).max() <= found.accuracy == 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("kind", [AdaNorm, AdaFull])
def test_it_matches_the_plane_of_symmetry_of_a_turned_well(kind):
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    objective = Objective(WELL.landscape, turn, np.array([1.0, -2.0]), length=2.0)
    found = stable_manifold(kind, objective, accuracy=1e-9)
    assert found.points.shape == (9, 2)
    assert np.abs(objective.to_landscape(found.points)[:, 0]).max() * 2.0 <= 1e-9


@pytest.mark.parametrize("kind", [AdaNorm, AdaDiag, AdaFull])
def test_starts_on_it_approach_the_saddle_and_starts_off_it_leave_on_time(kind):
    found = stable_manifold(kind, BENT, at=[[0, 1]], accuracy=1e-11)
    (point,), saddle = found.points, found.saddle
    assert abs(found.heights[0]) > 1e-3  # it is bent away from its tangent
    distances = np.linalg.norm(path_from(kind(), BENT, point, 100) - saddle, axis=1)
    assert distances.min() == pytest.approx(found.closest[0], rel=0.01)
    assert distances.min() < 1e-4

    settled = kind()
    path_from(settled, BENT, point, distances.argmin())
    gamma = settled.preconditioner()
    gamma = gamma if np.ndim(gamma) == 2 else gamma * np.eye(2)
    growth = 1 - np.linalg.eigvals(gamma @ BENT.hessian(saddle)).real.min()
    for offset in (1e-4, -1e-6, 1e-8):
        path = path_from(kind(), BENT, point + offset * found.unstable, 100)
        heights = (path - saddle) @ found.unstable
        left = np.argmax(np.abs(heights) > 0.5) + 1
        assert left == pytest.approx(np.log(1 / abs(offset)) / np.log(growth), abs=3)
        assert np.sign(heights[-1]) == np.sign(offset)


def test_the_default_points_stay_clear_of_another_saddle():
    pca = factorization([3, 2, 1], rank=1)
    found = stable_manifold("adanorm", pca)
    assert np.abs(found.heights).max() <= found.accuracy
    assert found.closest.max() < 0.01
    with pytest.raises(UsageError, match="another saddle"):
        stable_manifold("adanorm", pca, at=[-found.saddle / 4])


def test_float32_gets_the_accuracy_that_it_allows():
    found = stable_manifold(AdaDiag, WELL, at=[[0, 0.5]], dtype="float32")
    assert abs(found.heights[0]) <= found.accuracy
    assert 1e-5 < found.accuracy < 1e-2


class Raises(Diagonal):
    def rate(self, grad):
        return 1 / 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"objective": anp.sum}, "expected an Objective"),
        ({"optimizer": AdaDiag()}, "got an instance"),
        ({"saddle": [1, 1]}, r"not a strict saddle .* nearest is \[0.0, 0.0\]"),
        ({"saddle": [0, 0, 0]}, "saddle must have shape"),
        ({"objective": Objective(Wells([1, 1], [2, 2])), "saddle": [0, 0]}, "has index 2"),
        ({"objective": Objective(Wells([1], [2]))}, "at least one other"),
        ({"objective": Objective(Wells([1, 1], [0, 0]))}, "no saddle"),
        ({"at": [[0, np.nan]]}, "at must be finite"),
        ({"accuracy": 1e-16}, "the rounding error of"),
        ({"accuracy": -1}, "above 0"),
        ({"dtype": "float16"}, "use float32"),
        ({"steps": 0}, "steps must be"),
        ({"optimizer": NeverMoves, "steps": 200}, "same side|still beside"),
        ({"optimizer": partial(Constant, lr=1e-3), "steps": 200}, "still beside a saddle"),
        ({"optimizer": partial(Constant, lr=5.0)}, "diverged"),
        ({"optimizer": Raises}, "ZeroDivisionError"),
    ],
)
def test_a_wrong_call_says_why(arguments, message):
    with pytest.raises(UsageError, match=message):
        stable_manifold(**{"optimizer": AdaDiag, "objective": WELL} | arguments)
