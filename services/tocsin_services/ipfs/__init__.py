"""A member's node in a private IPFS swarm."""
