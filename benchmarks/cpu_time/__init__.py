"""The CPU time of `adaprops check` in this checkout and in another."""
