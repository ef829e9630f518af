"""Guessing a text table's layout from its first and last lines."""
