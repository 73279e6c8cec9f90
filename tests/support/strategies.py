"""Hypothesis strategies shared by the property tests."""

from hypothesis import strategies as st

SEEDS = st.integers(0, 10**6)
SIZES = st.integers(1, 200)
