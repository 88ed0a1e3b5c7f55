"""`serve`: the scheduler, web routes and Prometheus gauges."""
