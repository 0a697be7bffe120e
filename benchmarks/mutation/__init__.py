"""A mutation benchmark of the gate `same_steps`, on public optimizers."""
