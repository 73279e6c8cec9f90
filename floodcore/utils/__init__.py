"""Helpers that are independent of the flood domain."""
