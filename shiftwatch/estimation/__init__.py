"""Each metric as validated, expected, observed and forecast."""
