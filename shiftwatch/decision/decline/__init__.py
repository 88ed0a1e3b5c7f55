"""Whether a metric is worse than it should be: tonight, or over the last nights together."""
