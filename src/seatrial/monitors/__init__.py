"""Watching live traffic: `manage` saves a monitor, and `tick` runs it."""
