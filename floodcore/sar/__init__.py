"""Sentinel-1 units, filters, orbits and chips."""
