"""The PostgreSQL that holds the indexes. Start at `address.database_url`."""
