"""The paper's other statements."""
