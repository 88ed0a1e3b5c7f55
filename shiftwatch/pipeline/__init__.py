"""Composes the measuring layers into the measurements of one batch."""
