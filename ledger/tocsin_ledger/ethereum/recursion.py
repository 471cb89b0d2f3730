"""Imported for its effect, by every module that loads eth_account or web3 first.

Those load py_ecc, which raises the recursion limit to 100,000 for curves that Tocsin never uses. Deeply nested
JSON from a log or an endpoint would then overflow the C stack, where it should raise RecursionError.
"""

import sys

import eth_account  # noqa: F401

sys.setrecursionlimit(3000)
