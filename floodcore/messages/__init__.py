"""The message catalogue and localisation."""
