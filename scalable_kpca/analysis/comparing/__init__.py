"""Which solver to choose: `compare`, and the tables and pictures of its result."""
