"""mnemo's MCP server: `tools` are the verbs, `answers` runs one, `server` offers them, `stdio` finds the project."""
