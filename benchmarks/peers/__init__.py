"""The comparison with JAX, optax and PyTorch. Run it with `python -m benchmarks.peers`."""
