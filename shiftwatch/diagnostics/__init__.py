"""Closer looks at the model: segments, classes, calibration, threshold and challengers."""
