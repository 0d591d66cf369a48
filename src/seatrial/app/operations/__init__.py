"""Each file lists its OPERATIONS, which `app.registry` finds."""
