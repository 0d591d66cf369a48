"""Results on a terminal. Start at `console`."""
