"""The stored form of an audit: frozen records that are enough to draw its report again."""
