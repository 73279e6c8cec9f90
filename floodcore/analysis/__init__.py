"""Statistics computed from a result and its layers."""
