"""Published update rules, and finding the one that an optimizer follows from its steps alone."""
