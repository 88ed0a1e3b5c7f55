"""Queries, run by DuckDB or by a PostgreSQL server."""
