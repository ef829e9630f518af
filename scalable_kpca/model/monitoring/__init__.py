"""Limits on how abnormal a row may be, and the columns to blame."""
