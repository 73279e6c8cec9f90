"""Flood events on disk: their state, their runs and their migration."""
