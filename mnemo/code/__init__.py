"""The code layer: walking, chunking and searching a checkout, and refs that follow its definitions."""
