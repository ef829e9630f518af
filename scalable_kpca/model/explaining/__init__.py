"""What the components of a fitted model mean, and how good they are."""
