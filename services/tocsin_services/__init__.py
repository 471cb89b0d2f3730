"""The outside programs that Tocsin runs: a chain, IPFS and the Solidity compiler."""
