"""Naming and schema conventions of data providers."""
