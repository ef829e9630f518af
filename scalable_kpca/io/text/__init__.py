"""Reading text tables and workbooks."""
