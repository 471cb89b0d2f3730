"""A run's records, and the tables and plots that compare runs."""
