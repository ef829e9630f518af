"""How the kernel matrix, or a matrix of features, is applied to vectors over all rows."""
