"""The comparison: every optimizer on the same problems, with the same tuning budget."""
