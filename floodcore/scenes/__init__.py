"""Analysis-ready backscatter scenes, and validated before/after pairs of them."""
