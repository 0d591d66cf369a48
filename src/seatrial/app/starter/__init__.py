"""The files that `seatrial init` writes."""
