"""Run the same jobs on the workers of a Dask cluster."""
