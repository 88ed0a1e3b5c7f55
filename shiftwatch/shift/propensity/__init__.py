"""The classifier that tells a batch from validation, and the weights that follow from it."""
