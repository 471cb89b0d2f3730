"""Spreads files and other tasks over this machine's cores or a Dask cluster."""
