"""An honest site's flows, training, noise and validation."""
