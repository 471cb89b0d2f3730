"""Light devices: they train, and a site that they trust screens their updates and seals the mean."""
