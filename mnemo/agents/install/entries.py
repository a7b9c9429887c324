"""The entries by which a host runs mnemo, and how to know them again."""

import os
import re
import shlex
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Any

from mnemo.hosts import Hook, Host

SERVER_NAME = "mnemo"
# -P keeps a folder named mnemo in the agent's repository from being imported instead.
_AS_MODULE = ["-P", "-m", "mnemo"]
_SETS_VARIABLES = re.compile(r"/usr/bin/env$|\w+=")


@dataclass(frozen=True, slots=True)
class Launcher:
    """How to start this installation of mnemo from a process that has neither its PATH nor its variables."""

    argv: tuple[str, ...]
    env: Mapping[str, str]
    secrets: Sequence[str]
    """Variables that it needs too, but whose values must not be written down."""

    @classmethod
    def find(cls, env: Mapping[str, str], secrets: Sequence[str]) -> "Launcher":
        script = Path(sysconfig.get_path("scripts"), "mnemo.exe" if os.name == "nt" else "mnemo")
        argv = (script.as_posix(),) if script.is_file() else (sys.executable, *_AS_MODULE)
        return cls(argv, env, secrets)

    def command(self, *arguments: str) -> str:
        variables = [f"{name}={value}" for name, value in self.env.items() if os.name != "nt"]
        return shlex.join([*(["/usr/bin/env", *variables] if variables else []), *self.argv, *arguments])


def hook_entries(host: Host, launcher: Launcher) -> dict[str, Any]:
    def entry(hook: Hook) -> dict[str, Any]:
        matcher = {"matcher": hook.matcher} if hook.matcher else {}
        handler = {
            **host.handler_extras,
            host.command_key: launcher.command("hook", host.name),
            host.timeout_key: hook.seconds * host.timeout_scale,
        }
        return {**matcher, "hooks": [handler]} if host.grouped else {**matcher, **handler}

    return {hook.event: entry(hook) for hook in host.hooks}


def server_entry(host: Host, launcher: Launcher, found: Mapping[str, Any]) -> dict[str, Any]:
    """The MCP server's entry, keeping what the user has added to the one that was `found`."""
    entry = {**host.server_extras, **found, "command": launcher.argv[0], "args": [*launcher.argv[1:], "mcp"]}
    reference = host.variable_reference
    passed_on = {name: reference.replace("NAME", name) for name in launcher.secrets} if reference else {}
    if passed_on or launcher.env:
        entry["env"] = {**passed_on, **(found.get("env") or {}), **launcher.env}
    if host.variables_key and launcher.secrets:
        listed = found.get(host.variables_key) or []
        entry[host.variables_key] = [*listed, *(name for name in launcher.secrets if name not in listed)]
    return entry


def is_our_handler(host: Host, handler: Any) -> bool:
    """Whether it runs `mnemo hook HOST` and nothing else, wherever mnemo was installed at the time."""
    command = handler.get(host.command_key) if isinstance(handler, dict) else None
    try:
        words = shlex.split(command) if isinstance(command, str) else []
    except ValueError:
        return False
    return _arguments(list(dropwhile(_SETS_VARIABLES.match, words))) == ["hook", host.name]


def is_our_server(entry: Any) -> bool:
    if not isinstance(entry, dict) or not isinstance(entry.get("args"), list):
        return False
    return _arguments([str(entry.get("command")), *entry["args"]]) == ["mcp"]


def _arguments(argv: list[str]) -> list[str] | None:
    """What a command line passes to mnemo; None if it runs something else."""
    if argv[1:4] == _AS_MODULE:
        return argv[4:]
    return argv[1:] if argv and Path(argv[0]).name in ("mnemo", "mnemo.exe") else None
