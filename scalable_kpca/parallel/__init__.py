"""Where work runs, in how much memory, and what survives a kill."""
