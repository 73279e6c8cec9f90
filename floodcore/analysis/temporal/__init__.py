"""Change and flood duration over several passes."""
