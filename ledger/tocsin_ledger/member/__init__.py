"""What every running member needs: the ledger's news, its models and a way to act."""
