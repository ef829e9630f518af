"""What the rows are: blocks, column statistics and samples."""
