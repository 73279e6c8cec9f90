"""The guided lesson: its simulated scenes, the maps and the tuning that it runs, and its figures."""
