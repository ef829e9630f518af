"""What to choose, and what it looks like."""
