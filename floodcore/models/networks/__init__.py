"""Keras definitions of the networks. No other part of `models` imports Keras."""
