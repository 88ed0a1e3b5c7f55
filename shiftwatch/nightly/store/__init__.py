"""A job's audits and pages on disk."""
