"""The quantities in the paper's other statements: descent, Σ‖g‖² and the step map."""
