"""One check on one optimizer: draw cases, judge them, confirm a failure and shrink it."""
