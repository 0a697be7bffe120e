"""Records the code that ran and the inputs that it read, so that a result can be cached."""
