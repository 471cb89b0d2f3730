"""A development network: one chain and one private IPFS node."""
