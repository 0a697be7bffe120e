"""Runs and probes that give numbers, never verdicts."""
