"""Small summaries of a night's columns and outputs, by which nights are compared with each other."""
