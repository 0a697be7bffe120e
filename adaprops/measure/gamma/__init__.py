"""Reading the preconditioner Γ_t off an optimizer, and following it along a run."""
