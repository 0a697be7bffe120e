"""How far Γ rises in all. The first breach of the order is often a tiny part of that."""

import numpy as np

from adaprops.measure.gamma.order import Breach
from adaprops.measure.gamma.readings import Readings


class Rise:
    """The greatest factor by which Γ surely exceeds an earlier Γ, in the run of the first breach.

    It follows every entry of a diagonal, and a matrix along the direction of that breach.
    """

    def __init__(self, breach: Breach) -> None:
        self._breach, self._lowest = breach, breach.lowest
        self._records = [(breach.step, breach.factor)]  # each is greater than the one before

    def add(self, readings: Readings) -> None:
        row, direction = self._breach.row, self._breach.direction
        later = readings.steps >= self._breach.step
        if readings.full != (direction is not None) or not later.any():
            return
        gamma, error = readings.gamma[later, row], readings.error[later, row]
        if direction is not None:
            gamma = (gamma @ direction @ direction)[:, None]
            error = error[:, None] * np.abs(gamma)
        lowest = np.fmin(self._lowest, np.fmin.accumulate(gamma + error))
        factors = np.where(lowest > 0, (gamma - error) / lowest, 0.0)
        factors, self._lowest = np.nan_to_num(factors, posinf=0.0).max(axis=-1), lowest[-1]
        if factors.max() > self._records[-1][1]:
            self._records.append((int(readings.steps[later][factors.argmax()]), factors.max()))

    def greatest(self, horizon: int) -> tuple[int, float]:
        """The step at which it was reached, and the factor."""
        step, factor = [record for record in self._records if record[0] <= horizon][-1]
        return step, float(factor)
