"""Readers and writers of vector formats."""
