"""Results as images, symbols, legends and web map state."""
