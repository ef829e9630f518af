"""What is in a data file, and how results for each row are written."""
