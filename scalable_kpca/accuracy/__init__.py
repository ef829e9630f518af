"""How wrong an answer is."""
