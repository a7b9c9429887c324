"""The team backend: PostgreSQL with full-text search and pgvector."""
