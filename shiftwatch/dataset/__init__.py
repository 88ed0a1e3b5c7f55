"""Tables as typed rows: one pass for counts, a sample and data quality."""
