"""Pages over HTTP. Start at `server`."""
