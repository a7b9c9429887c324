"""Reads what was said out of the agents' own transcripts."""
