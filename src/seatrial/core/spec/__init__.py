"""How anything that a user writes is parsed and checked. Start at `base` and `yaml`."""
