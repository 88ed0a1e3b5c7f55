"""Queries that a PostgreSQL server runs."""
