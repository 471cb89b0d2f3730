"""Shared alerts: what a site reports of outside addresses, and the watch list that all reports make."""
