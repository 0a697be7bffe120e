"""Keras itself, for the modules beside this one. A worker's server may be the first to ask."""

from adaprops.backends.keras.backend import usable_backend

with usable_backend():
    import keras
    from keras.src.backend.common import (
        KerasVariable,
        global_state,
    )  # keras.Variable was a subclass

__all__ = ["KerasVariable", "global_state", "keras"]
