"""An event as one file: its format, and its export and import."""
