"""Collections, their indexes and search. Start at `saved` and `search`."""
