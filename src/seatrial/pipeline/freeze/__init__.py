"""Step 1, from a request to a stored trial. Start at `freeze.freeze`."""
