"""The SQLite files under the cache: connecting, sharing between threads, and surviving damage."""
