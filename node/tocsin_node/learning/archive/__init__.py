"""Reads a site's logs once, however large they are, and keeps what training needs across restarts."""
