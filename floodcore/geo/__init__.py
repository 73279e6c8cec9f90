"""Grids, windows, resampling and geometry, independent of file formats."""
