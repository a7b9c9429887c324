"""The files that make this repository a Claude Code plugin marketplace and a Gemini CLI extension.

They come from the table of hosts, as `mnemo install`'s entries do. `reference.py` writes them.
"""

import json

from mnemo import __version__
from mnemo.agents.install.entries import Launcher, hook_entries, server_entry, skill
from mnemo.hosts import HOSTS, SERVER_NAME

_DESCRIPTION = "Long-term memory for coding agents. Needs the mnemo command on the PATH."
_CLAUDE_FOLDER = ".claude-plugin/mnemo"
"""Gemini CLI looks only at the root, and both hosts would read the same `hooks/hooks.json` there."""


def generated() -> dict[str, str]:
    launcher, owner = Launcher.on_path("plugin"), {"name": "mnemo"}
    about = {"name": SERVER_NAME, "version": __version__, "description": _DESCRIPTION}
    claude, gemini = (
        {"mcpServers": {SERVER_NAME: server_entry(HOSTS[name], launcher, {})}}
        for name in ("claude", "gemini")
    )
    documents = {
        ".claude-plugin/marketplace.json": {
            "name": SERVER_NAME,
            "description": _DESCRIPTION,
            "owner": owner,
            "plugins": [{**about, "source": f"./{_CLAUDE_FOLDER}"}],
        },
        f"{_CLAUDE_FOLDER}/.claude-plugin/plugin.json": {**about, "author": owner},
        f"{_CLAUDE_FOLDER}/.mcp.json": claude,
        f"{_CLAUDE_FOLDER}/hooks/hooks.json": _hooks("claude", launcher),
        "gemini-extension.json": {**about, **gemini},
        "hooks/hooks.json": _hooks("gemini", launcher),
    }
    skills = dict.fromkeys(("skills/mnemo/SKILL.md", f"{_CLAUDE_FOLDER}/skills/mnemo/SKILL.md"), skill())
    return {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()} | skills


def _hooks(host: str, launcher: Launcher) -> dict[str, object]:
    return {"hooks": {event: [entry] for event, entry in hook_entries(HOSTS[host], launcher).items()}}
