"""Broken pipelines leave signatures in a column that weather and seasons do not."""
