"""Published methods, each with the core properties that follow from its update rule."""

from tests.zoo.published import (
    accumulators,
    dual_averaging,
    extragradient,
    line_searches,
    quasi_newton,
    schedules,
    secant_rates,
    sketches,
)
from tests.zoo.published.labels import LABELS

__all__ = [
    "LABELS",
    "accumulators",
    "dual_averaging",
    "extragradient",
    "line_searches",
    "quasi_newton",
    "schedules",
    "secant_rates",
    "sketches",
]
