"""The diffusion kernel's route: choose landmarks, sum the walk in one pass, and decompose it."""
