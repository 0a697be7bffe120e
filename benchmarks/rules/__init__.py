"""matches_definition and `adaprops identify` on public optimizers, mutations and bug fixes."""
