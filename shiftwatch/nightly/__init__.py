"""Jobs: their files, batches, late labels and runs."""
