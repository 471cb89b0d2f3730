"""Spreads independent tasks over this machine's cores or a Dask cluster."""
