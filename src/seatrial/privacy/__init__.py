"""Deleting text on request. Start at `delete.delete_payloads`."""
