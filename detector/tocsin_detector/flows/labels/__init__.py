"""The sources of labels other than a column: ranges, Suricata alerts and feedback."""
