"""What a step costs at the sizes of real models, in time and in state."""
