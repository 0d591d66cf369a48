"""Reading the record: `sql`, and `browse` for pages of results."""
