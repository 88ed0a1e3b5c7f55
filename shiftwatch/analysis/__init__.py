"""Composes data, statistics and metrics into one Audit."""
