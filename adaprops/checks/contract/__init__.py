"""What a training loop expects of any optimizer."""
