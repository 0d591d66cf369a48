"""Stored baselines: `select`, `pin`, `extend`, and their `file`."""
