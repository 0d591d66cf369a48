"""The operations that an assistant is offered."""
