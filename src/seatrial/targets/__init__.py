"""What is tested. `base.Target` is the interface, and `registry` lists the types."""
