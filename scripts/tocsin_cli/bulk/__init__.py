"""`detect` and `evaluate` over many files, a task for each."""
