"""Tables and arrays in, scores out, and the model file."""
