"""Row blocks, kernel tiles and the dask tasks that work on them."""
