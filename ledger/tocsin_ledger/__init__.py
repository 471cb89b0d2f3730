"""The chain, IPFS, the rules, replay and audit."""
