"""Data files, on disk or on S3, and Delta tables."""
