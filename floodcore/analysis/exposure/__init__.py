"""Population and assets exposed to a flood."""
