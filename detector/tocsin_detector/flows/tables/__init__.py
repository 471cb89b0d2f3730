"""Benchmark tables, and the mapping for any other: each is a schema of its own."""
