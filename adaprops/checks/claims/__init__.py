"""Properties that only some optimizers claim."""
