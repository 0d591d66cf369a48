"""Users' Python: `load` finds a function, `call` calls it, and `workers` give it a process."""
