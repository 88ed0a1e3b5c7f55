"""Jobs, the store, the scheduler and the web server."""
