"""Step 3, from stored runs to a verdict. Start at `compare.conclude_trial`."""
