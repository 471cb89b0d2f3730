"""Device groups in the simulator."""
