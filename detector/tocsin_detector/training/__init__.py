"""From labelled flows to better weights."""
