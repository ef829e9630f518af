"""Tables with named columns: text, workbooks and Parquet."""
