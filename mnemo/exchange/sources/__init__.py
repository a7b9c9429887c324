"""Readers of what can be imported. Each turns a path into entries, and touches no store."""
