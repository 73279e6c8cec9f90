"""Results as localised text: summaries, labels, number formats and provenance."""
