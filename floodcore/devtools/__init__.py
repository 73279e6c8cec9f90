"""Maintainer scripts, run with `python -m`."""
