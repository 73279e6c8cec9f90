"""Auxiliary data on a grid: districts, population, infrastructure, elevation and references."""
