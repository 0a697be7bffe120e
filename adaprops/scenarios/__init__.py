"""Short scripted runs that between them reach an optimizer's code, and the search for them."""
