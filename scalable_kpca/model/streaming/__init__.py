"""From a model and a batch of rows to the updated model."""
