"""Water surface, depth and the exclusion mask, from elevation and land cover."""
