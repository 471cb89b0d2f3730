"""From a log's bytes to typed columns."""
