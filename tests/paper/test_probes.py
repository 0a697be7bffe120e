import numpy as np
import pytest

import adaprops


@pytest.mark.parametrize(
    ("gradients", "start", "words"),
    [
        ([[1.0, 2.0], [1.0]], None, "gradients must be"),
        (np.ones((2, 2)), "ab", "start must be an array of numbers"),
        (np.ones((2, 2)), [1.0], "start must have shape"),
        (np.ones((2, 2)), [np.nan, 1.0], "start must be finite"),
    ],
)
def test_bad_input_is_refused(gradients, start, words):
    with pytest.raises(adaprops.UsageError, match=words):
        adaprops.preconditioners(adaprops.AdaDiag, gradients, start=start)


def test_only_a_dense_preconditioner_is_limited_in_size():
    gradients = np.ones((2, 2000))
    assert adaprops.preconditioners(adaprops.AdaDiag, gradients).shape == (2, 2000)
