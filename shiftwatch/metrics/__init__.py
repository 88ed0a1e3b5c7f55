"""Each metric once, as a function of label mass."""
