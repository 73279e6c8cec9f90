"""Search STAC catalogues, and download scenes and layers."""
