"""The command-line interface, with one module for each group of commands."""
