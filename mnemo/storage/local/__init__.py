"""The default backend: Markdown files, indexed by SQLite and vector layers under the home's cache."""
