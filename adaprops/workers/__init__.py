"""Processes for optimizers' code, and their supervision."""
