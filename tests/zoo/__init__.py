"""Optimizers whose verdicts are known, to test the checks against."""
