"""`mnemo serve`: the HTTP API, MCP over HTTP, and the web view in `static/`."""
