"""The core checks on the optimizers in tests/zoo, over many seeds."""
