"""The `tocsin` command, the demo and the simulator."""
