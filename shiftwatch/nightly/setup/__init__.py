"""Getting a job started: `init`, `check` and `demo`."""
