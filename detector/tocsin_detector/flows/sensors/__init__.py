"""The formats that are read into the flow schema."""
