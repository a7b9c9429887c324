"""Memories and conversations as Markdown files, as `spec/storage.md` defines them."""
