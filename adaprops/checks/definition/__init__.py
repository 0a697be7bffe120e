"""Whether an optimizer is the published algorithm that it is named after."""
