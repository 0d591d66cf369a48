"""Embedding models. Start at `embedder`."""
