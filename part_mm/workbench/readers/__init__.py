"""The readers of tables, boxes and named formats."""
