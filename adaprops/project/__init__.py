"""A project's settings, expectations, baseline and saved failures, and the plan of a run."""
