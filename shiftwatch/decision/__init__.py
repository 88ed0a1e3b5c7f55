"""What the measurements mean: findings, and the verdict and alerts that follow. No I/O and no clock."""
