"""Finds, with no model, the rules, corrections and decisions that a person states in English."""
