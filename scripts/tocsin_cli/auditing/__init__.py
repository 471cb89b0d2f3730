"""What `export`, `audit`, `trace` and `prune` need beyond the ledger package."""
