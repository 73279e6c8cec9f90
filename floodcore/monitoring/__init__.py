"""Watched areas: their configuration, their passes through a season, and alerts."""
