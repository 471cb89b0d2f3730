"""The `tocsin` command, the devnet and the demo."""
