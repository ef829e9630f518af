"""The last step of a fit or an update: from a solver's solution to a model."""
