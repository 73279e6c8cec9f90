"""Synthetic radar scenes with known floods."""
