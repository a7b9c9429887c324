"""The entries by which a host runs mnemo, and how to know them again."""

import json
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

from mnemo.embedding.files import MODEL_FOLDERS
from mnemo.hosts import Hook, Host

# -P keeps a folder named mnemo in the agent's repository from being imported instead.
_AS_MODULE = ["-P", "-m", "mnemo"]
_SETS_VARIABLES = re.compile(r"/usr/bin/env$|\w+=")
_SETS_IN_POWERSHELL = re.compile(r"\A(?:Set-Item Env:\w+ '(?:[^']|'')*'; )*& ")
_QUOTES = "['\u2018-\u201b]"
"""PowerShell takes curly ones for straight ones."""
_NEVER_FAILS = " ; exit 0"
"""The same words in a POSIX shell and in PowerShell."""
_OURS = re.compile(r"^(?: +|// )installed-by: mnemo\s*$", re.MULTILINE)
_PLUGIN_ARGV = re.compile(r"^const COMMAND = (\[.*\]);", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Launcher:
    """How a host starts mnemo."""

    argv: tuple[str, ...]
    env: Mapping[str, str]
    secrets: Sequence[str]
    """Variables that it needs too, but whose values must not be written down."""
    windows: bool = False
    shared: str = ""
    """`project` or `plugin`, for entries that are the same on every machine."""

    @classmethod
    def find(cls, env: Mapping[str, str], secrets: Sequence[str]) -> "Launcher":
        """This installation, from a process that has neither its PATH nor its variables."""
        windows = os.name == "nt"
        script = Path(sysconfig.get_path("scripts"), "mnemo.exe" if windows else "mnemo")
        argv = (script.as_posix(),) if script.is_file() else (sys.executable, *_AS_MODULE)
        return cls(argv, env, secrets, windows)

    @classmethod
    def on_path(cls, shared: str) -> "Launcher":
        return cls(("mnemo",), {}, (), shared=shared)

    def hook(self, host: Host) -> list[str]:
        return [*self.argv, "hook", f"{host.name}:{self.shared}" if self.shared else host.name]

    def command(self, host: Host, *, powershell: bool) -> str:
        """A teammate may have no mnemo, and is then not to be troubled."""
        *program, verb, name = words = self.hook(host)
        if powershell and not self.shared:
            # Not `$env:NAME`, because some hosts expand what follows a dollar sign in their settings.
            variables = [f"Set-Item Env:{name} {_quoted(value)}; " for name, value in self.env.items()]
            line = f"{''.join(variables)}& {' '.join(map(_quoted, program))} {verb} {name}"
        else:
            variables = [f"{name}={value}" for name, value in self.env.items()]
            line = shlex.join([*(["/usr/bin/env", *variables] if variables else []), *words])
        return line + _NEVER_FAILS * (host.blocks_on_failure or self.shared == "project")


def _quoted(word: str) -> str:
    return "'" + re.sub(_QUOTES, r"\g<0>\g<0>", word) + "'"


def hook_entries(host: Host, launcher: Launcher) -> dict[str, Any]:
    commands = {host.command_key: launcher.windows}
    if host.powershell_key:
        commands = {host.command_key: False, host.powershell_key: True}

    def entry(hook: Hook) -> dict[str, Any]:
        matcher = {"matcher": hook.matcher} if hook.matcher else {}
        handler = {
            **host.handler_extras,
            **(host.windows_extras if launcher.windows else {}),
            **{key: launcher.command(host, powershell=powershell) for key, powershell in commands.items()},
            host.timeout_key: hook.seconds * host.timeout_scale,
        }
        return {**matcher, "hooks": [handler]} if host.grouped else {**matcher, **handler}

    return {hook.event: entry(hook) for hook in host.hooks}


def plugin(host: Host, launcher: Launcher) -> str:
    """The one file for a host whose hooks are JavaScript: what such plugins share, and then its own part."""
    words = launcher.hook(host)
    head = [
        f"// Passes {host.title}'s events to mnemo hook {words[-1]}",
        "// `mnemo install` replaces this file. To keep your edits, delete the next line.",
        "// installed-by: mnemo",
        f"const COMMAND = {json.dumps(words)};",
        f"const VARIABLES = {json.dumps(launcher.env)};",
    ]
    return "\n".join([*head, "", _text("plugin.js"), _text(f"{host.name}.js")])


def skill() -> str:
    return _text("SKILL.md")


def _text(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def server_entry(host: Host, launcher: Launcher, found: Mapping[str, Any]) -> dict[str, Any]:
    """The MCP server's entry, keeping what the user has added to the one that was `found`."""
    program, *arguments = argv = [*launcher.argv, "mcp"]
    command = {"command": program, host.arguments_key: arguments} if host.arguments_key else {"command": argv}
    entry = {**host.server_extras, **found, **command}
    reference = host.variable_reference
    passed_on = {name: reference.replace("NAME", name) for name in launcher.secrets} if reference else {}
    # The server must have the home and the model that the hooks have.
    written = () if launcher.shared else ("MNEMO_HOME", *MODEL_FOLDERS)
    added = {
        name: value for name, value in dict(found.get(host.env_key) or {}).items() if name not in written
    }
    if env := {**passed_on, **added, **launcher.env}:
        entry[host.env_key] = env
    elif entry.get(host.env_key):
        del entry[host.env_key]
    names = ("MNEMO_HOME", "MNEMO_DATABASE_URL", *MODEL_FOLDERS) if launcher.shared else launcher.secrets
    if host.variables_key and names:
        listed = found.get(host.variables_key) or []
        entry[host.variables_key] = [*listed, *(name for name in names if name not in listed)]
    return entry


def is_ours(text: str | None) -> bool:
    """Of a skill or a plugin."""
    return bool(_OURS.search(text or ""))


def is_our_handler(host: Host, handler: Any) -> bool:
    """Whether it runs `mnemo hook HOST` and nothing else, wherever mnemo was installed at the time."""
    return _arguments(handler_argv(host, handler)) in (["hook", host.name], ["hook", f"{host.name}:project"])


def handler_argv(host: Host, handler: Any) -> list[str]:
    command = handler.get(host.command_key) if isinstance(handler, dict) else None
    if not isinstance(command, str):
        return []
    command, in_powershell = _SETS_IN_POWERSHELL.subn("", command.removesuffix(_NEVER_FAILS))
    if in_powershell:
        command = re.sub(rf"({_QUOTES})\1", r"""'"\1"'""", command)
    try:
        words = shlex.split(command)
    except ValueError:
        return []
    return list(dropwhile(_SETS_VARIABLES.match, words))


def plugin_argv(text: str) -> list[str]:
    return json.loads(found[1]) if (found := _PLUGIN_ARGV.search(text)) else []


def is_our_server(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    command, arguments = entry.get("command"), entry.get("args")
    argv = [command, *arguments] if isinstance(arguments, list) else command
    return isinstance(argv, list) and _arguments([*map(str, argv)]) == ["mcp"]


def _arguments(argv: list[str]) -> list[str] | None:
    """What a command line passes to mnemo; None if it runs something else."""
    if argv[1:4] == _AS_MODULE:
        return argv[4:]
    return argv[1:] if argv and Path(argv[0]).name in ("mnemo", "mnemo.exe") else None
