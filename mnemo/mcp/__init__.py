"""mnemo's MCP server.

`tools` are the verbs, `server` offers them, and `sessions` serves the hosts that `resident/relay.py` speaks for.
"""
