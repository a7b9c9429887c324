"""Refs from memories to code. `spec/refs.md` gives the rules."""
