"""Writing a result for each row."""
