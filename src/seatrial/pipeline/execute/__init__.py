"""Step 2, answering and grading. Start at `execute.run_shards`."""
