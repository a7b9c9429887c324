"""Coding agents' hosts: installers, transcripts, capture and curation."""
