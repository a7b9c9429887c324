"""Nearest-neighbour search over vectors that are rows of a SQLite file. Start at `layer`."""
