"""Traffic to try Tocsin on: public and synthetic."""
