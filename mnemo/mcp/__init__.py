"""mnemo's MCP server.

`tools` are the verbs, `answers` runs one, `server` offers them, and `stdio` finds the project.
"""
