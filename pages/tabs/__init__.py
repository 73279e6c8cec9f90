"""The tabs under the flood map."""
