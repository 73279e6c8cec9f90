"""Flood detection: predictors, the window pipeline, batches and clusters."""
