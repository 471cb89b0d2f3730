"""Ethereum's own formats and calls. Nothing here knows Tocsin's contracts."""
