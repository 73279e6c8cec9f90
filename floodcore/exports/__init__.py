"""Results as files, in the formats that `formats.py` lists."""
