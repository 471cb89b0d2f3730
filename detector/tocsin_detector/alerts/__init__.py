"""From flagged flows to a few explained alerts, in the formats that security tools take."""
