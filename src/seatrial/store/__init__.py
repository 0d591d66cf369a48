"""The record, in Delta: `runs`, `results`, `outcomes`, `baselines` and `library`."""
