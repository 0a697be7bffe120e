import mlx.optimizers
import pytest

from adaprops.backends.discovery import discover
from tests.backends.using import assert_all_go_downhill, assert_found, assert_gate_sees, result_of

OURS = "tests.backends.in_mlx"


def test_every_optimizer_of_mlx_is_found_and_goes_downhill():
    found, unbuilt = discover(mlx.optimizers)
    subclasses = mlx.optimizers.Optimizer.__subclasses__() + mlx.optimizers.Adam.__subclasses__()
    assert found.keys() == {kind.__name__ for kind in subclasses if "mlx." in kind.__module__}
    assert not unbuilt
    assert_all_go_downhill(found)


@pytest.mark.parametrize(
    ("name", "check", "says"),
    [
        ("WritesToGradient", "keeps_gradient", "changed the caller's gradient"),
        ("CountsInPython", "resumes", "does not continue the run"),
        ("IgnoresBetas", "follows_settings", "take the same steps"),
    ],
)
def test_a_fault_is_found_and_written_as_a_script(name, check, says):
    assert_found(f"{OURS}:{name}", check, says)


def test_a_dtype_that_changes_behind_a_switch_is_found_unasked():
    assert_found(f"{OURS}:Widens", "any_shape", "parameter into float32", vary_options=None)


@pytest.mark.parametrize(
    "check", ["any_shape", "keeps_gradient", "resumes", "late_gradient", "follows_settings"]
)
def test_a_sound_one_passes(check):
    result = result_of(f"{OURS}:Sound(bias_correction=True)", check)
    assert result.verdict == "pass", result.message


@pytest.mark.slow
def test_a_change_that_shows_only_behind_a_switch_turns_the_gate_red():
    assert_gate_sees(f"{OURS}:Sound", f"{OURS}:CorrectsLate")
