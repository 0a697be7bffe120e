"""The check that holds an optimizer to its own recorded steps."""
