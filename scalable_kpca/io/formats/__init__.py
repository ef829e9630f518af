"""Telling a file's format, and the readers of those that need no folder of their own."""
