"""Infer the bands, units, polarisations and masks of input files."""
