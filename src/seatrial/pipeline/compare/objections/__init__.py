"""The functions behind `conditions.CONDITIONS`, but for those of judges and baselines."""
