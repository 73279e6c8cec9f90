"""Labelled datasets, their splits, and the samples."""
