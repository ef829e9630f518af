"""The diffusion kernel's walk from a row to its nearest landmarks."""
