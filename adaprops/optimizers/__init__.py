"""The three AdaGrads of the paper."""

from adaprops.optimizers.adadiag import AdaDiag
from adaprops.optimizers.adafull import AdaFull
from adaprops.optimizers.adanorm import AdaNorm

__all__ = ["AdaDiag", "AdaFull", "AdaNorm"]
