"""The four steps: `freeze`, `execute`, `compare` and `publish`. `evaluate` calls them."""
