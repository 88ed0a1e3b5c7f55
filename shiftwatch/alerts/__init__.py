"""Alert rules, their state from batch to batch, and the channels that carry them."""
