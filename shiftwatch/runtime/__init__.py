"""What every process needs: logs, secrets, progress, a quick start and Dask."""
