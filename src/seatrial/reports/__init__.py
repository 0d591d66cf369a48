"""Renders an Outcome, and decides nothing. `export` writes every format."""
