"""Bytes kept on IPFS and named on the chain."""
