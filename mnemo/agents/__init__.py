"""What coding agents meet of mnemo: its installer, its hooks, and what those inject."""
