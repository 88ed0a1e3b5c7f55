"""The parts of one audit's report."""
