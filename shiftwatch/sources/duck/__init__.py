"""Queries that DuckDB runs, on its own database or on data files."""
