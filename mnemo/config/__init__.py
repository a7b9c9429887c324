"""Settings: their keys, where they are read from, and how they are edited."""
