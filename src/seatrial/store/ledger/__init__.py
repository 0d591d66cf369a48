"""The live state, in SQLite or PostgreSQL. Start at `ledger.Ledger`."""
