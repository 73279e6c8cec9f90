"""The result directory: its pixel values, metadata, statistics, reader and writer."""
