"""How one tile of a kernel matrix is made and multiplied on a processor."""
