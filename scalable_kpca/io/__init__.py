"""What is in a file: data, scores or a model."""
