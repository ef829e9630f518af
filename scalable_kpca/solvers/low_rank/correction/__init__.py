"""What a sample of the true kernel says of an approximation: better eigenpairs, and their error."""
