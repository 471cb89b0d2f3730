"""Packed threshold Paillier with proofs. No I/O."""
