"""The interfaces. `registry` lists the operations that all of them are built on."""
