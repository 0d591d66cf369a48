"""From YAML to a checked Suite: `read`, `suite`, then `validate`. Nothing is run here."""
