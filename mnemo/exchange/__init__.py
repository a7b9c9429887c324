"""Taking memories in and out: import, export and sync."""
