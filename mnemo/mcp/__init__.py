"""mnemo's MCP server: `tools` are the verbs, `server` lists and runs them, and `stdio` finds the project."""
