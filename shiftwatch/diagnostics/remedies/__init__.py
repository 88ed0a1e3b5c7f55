"""Would recalibrating or retraining help? Both are tried on recent labels."""
