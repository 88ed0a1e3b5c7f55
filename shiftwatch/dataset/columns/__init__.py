"""Each column's role, and how its values are read."""
