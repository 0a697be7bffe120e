"""Real commits of public libraries, replayed through the gate `same_steps`."""
