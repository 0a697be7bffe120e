"""Benchmarks on pytest-benchmark, and the speed gate."""
