"""The Python API: `functions`, `Suite` and `Evaluation`."""
