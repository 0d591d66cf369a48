"""Labels from people: `draw` a sheet, `record` it, and make the `correction`."""
