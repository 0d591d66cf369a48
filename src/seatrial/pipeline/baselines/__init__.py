"""Stored baselines: `pin`, `extend`, and their `file`."""
