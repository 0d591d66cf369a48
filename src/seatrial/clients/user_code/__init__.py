"""Users' Python: `load` finds a function, and `call` calls it."""
