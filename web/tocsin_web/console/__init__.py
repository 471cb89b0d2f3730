"""A site's own view: its hosts, alerts, verdicts and scorecard."""
