"""Files, DuckDB and frames, read as tables."""
