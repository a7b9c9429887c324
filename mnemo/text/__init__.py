"""How text is cut into passages and keywords for the search indexes."""
