"""`install` and `uninstall`: mnemo's hooks, MCP server and skill in each coding agent's settings."""

import re
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mnemo.agents.install.edits import Action, Edits
from mnemo.agents.install.entries import (
    SERVER_NAME,
    Launcher,
    hook_entries,
    is_our_handler,
    is_our_server,
    server_entry,
)
from mnemo.agents.install.settings import JsonSettings, TomlSettings
from mnemo.embedding.remote import key_variable
from mnemo.errors import MnemoError, NotFound, UsageError
from mnemo.folders import user_folder
from mnemo.hosts import HOSTS, Host
from mnemo.requests import Install, Uninstall
from mnemo.workspace import Workspace

_OUR_SKILL = re.compile(r"^ +installed-by: mnemo\s*$", re.MULTILINE)
_MODEL_FOLDERS = ("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME")
_CHOICES = f"Choose with --target: {', '.join(HOSTS)}."


@dataclass(frozen=True, slots=True)
class FileChange:
    host: str
    part: str
    """`hooks`, `mcp` or `skill`."""
    path: str
    action: Action


@dataclass(frozen=True, slots=True)
class Installation:
    hosts: list[str]
    changes: list[FileChange]
    notes: list[str]
    """What will be recorded, and what is left for the user to do."""
    dry_run: bool


def install(ws: Workspace, asked: Install) -> Installation:
    """Connect the hosts named, or else every host found on this machine. Running it again changes nothing."""
    hosts = _named(ws, asked.targets) or [host for host in HOSTS.values() if _is_present(ws, host)]
    if not hosts:
        raise NotFound("No coding agent was found on this machine.", _CHOICES)
    edits, launcher = Edits(ws.home), Launcher.find(_variables(ws), _secrets(ws))
    for host in hosts:
        _connect(ws, edits, host, launcher)
    steps = [host.next_step for host in hosts if host.next_step]
    return _finish(
        ws, edits, hosts, [*_what_is_recorded(ws), "Restart running agents.", *steps], asked.dry_run
    )


def uninstall(ws: Workspace, asked: Uninstall) -> Installation:
    """Take mnemo out of the hosts named, or else out of all of them. Memories stay."""
    hosts = _named(ws, asked.targets) or [host for host in HOSTS.values() if _may_be_connected(ws, host)]
    staying = [HOSTS[name] for name in installed(ws) if HOSTS[name] not in hosts]
    skills_in_use = {_files(ws, host)["skill"] for host in staying}
    edits = Edits(ws.home)
    for host in hosts:
        _disconnect(ws, edits, host)
        skill = _files(ws, host)["skill"]
        if _OUR_SKILL.search(edits.read(skill) or "") and skill not in skills_in_use:
            edits.write(skill, None)
    return _finish(ws, edits, hosts, [f"Your memories stay in {ws.home.root}."], asked.dry_run)


def installed(ws: Workspace) -> dict[str, list[str]]:
    """The names of the hosts whose settings hold mnemo's hooks, each with the events that it lacks."""
    edits, lacking = Edits(ws.home), {}
    for host in HOSTS.values():
        with suppress(MnemoError), edits.editing(_files(ws, host)["hooks"], JsonSettings) as settings:
            if events := {route[1] for route in settings.handlers(partial(is_our_handler, host))}:
                lacking[host.name] = [hook.event for hook in host.hooks if hook.event not in events]
    return lacking


def _connect(ws: Workspace, edits: Edits, host: Host, launcher: Launcher) -> None:
    files = _files(ws, host)
    with edits.editing(files["hooks"], JsonSettings) as settings:
        for key, value in host.hooks_preamble.items():
            settings.set_default(key, value)
        settings.set_hooks(hook_entries(host, launcher), partial(is_our_handler, host))

    with _editing_servers(edits, files["mcp"]) as servers:
        found = servers.server(host.servers_key, SERVER_NAME)
        if found is not None and not is_our_server(found):
            ws.warn(
                f"{files['mcp']} already has another server named {SERVER_NAME}, which was left as it is."
            )
        elif (entry := server_entry(host, launcher, found or {})) != found:
            servers.set_server(host.servers_key, SERVER_NAME, entry)

    if (skill := edits.read(files["skill"])) is None or _OUR_SKILL.search(skill):
        edits.write(files["skill"], Path(__file__).with_name("SKILL.md").read_text(encoding="utf-8"))
    else:
        ws.warn(f"{files['skill']} was not written by mnemo, and was left as it is.")


def _disconnect(ws: Workspace, edits: Edits, host: Host) -> None:
    files = _files(ws, host)
    with _editing_servers(edits, files["mcp"]) as servers:
        if is_our_server(servers.server(host.servers_key, SERVER_NAME)):
            servers.remove_server(host.servers_key, SERVER_NAME)
    with edits.editing(files["hooks"], JsonSettings) as settings:
        settings.set_hooks({}, partial(is_our_handler, host))
        for key in host.hooks_preamble:
            settings.remove_default(key)
    edits.drop_receipt(files["mcp"])
    edits.drop_receipt(files["hooks"])


def _editing_servers(edits: Edits, path: Path) -> AbstractContextManager[JsonSettings | TomlSettings]:
    return edits.editing(path, TomlSettings) if path.suffix == ".toml" else edits.editing(path, JsonSettings)


def _finish(ws: Workspace, edits: Edits, hosts: list[Host], notes: list[str], dry_run: bool) -> Installation:
    changes = [
        FileChange(host.name, part, str(path), edits.action(path))
        for host in hosts
        for part, path in _files(ws, host).items()
    ]
    if not dry_run:
        edits.apply()
    return Installation([host.name for host in hosts], changes, notes, dry_run)


def _named(ws: Workspace, targets: Sequence[str]) -> list[Host]:
    ws.require_local()
    names = dict.fromkeys(name.strip().lower() for target in targets for name in target.split(","))
    for name in names:
        if name not in HOSTS:
            raise UsageError(f"{name!r} is not a host that mnemo knows.", _CHOICES)
    return [HOSTS[name] for name in names]


def _files(ws: Workspace, host: Host) -> dict[str, Path]:
    templates = {"hooks": host.hooks_file, "mcp": host.servers_file, "skill": f"{host.skills}/mnemo/SKILL.md"}
    return {part: host.path(template, ws.env, ws.folder) for part, template in templates.items()}


def _is_present(ws: Workspace, host: Host) -> bool:
    on_path = (shutil.which(program, path=ws.env.get("PATH", "")) for program in host.programs)
    return host.path("{folder}", ws.env, ws.folder).is_dir() or any(on_path)


def _may_be_connected(ws: Workspace, host: Host) -> bool:
    """By text alone, so that a broken file of a host that was never connected stands in nobody's way."""
    files, edits = _files(ws, host), Edits(ws.home)
    signs = {"hooks": f" hook {host.name}", "mcp": SERVER_NAME}
    with suppress(MnemoError):
        return any(sign in (edits.read(files[part]) or "") for part, sign in signs.items())
    return False


def _variables(ws: Workspace) -> dict[str, str]:
    """What mnemo needs to find its home and its model: some hosts pass on almost no variables."""
    variables = {name: str(ws.folder / ws.env[name]) for name in _MODEL_FOLDERS if ws.env.get(name)}
    if ws.home.path != Path(user_folder(ws.env), ".mnemo"):
        variables["MNEMO_HOME"] = str(ws.home.path)
    return variables


def _secrets(ws: Workspace) -> list[str]:
    storage = ws.config.storage
    names = [key_variable(ws.config.embedding), storage.url_env if storage.backend == "postgres" else ""]
    return [name for name in names if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name)]


def _what_is_recorded(ws: Workspace) -> list[str]:
    off = "To turn mnemo off in one project: mnemo config set --project agents.enabled false"
    if not ws.config.agents.capture:
        return ["Capture is off: only what you or an agent ask mnemo to keep is recorded.", off]
    return [
        f"What you and the agent say is recorded in {ws.home.root}, without tool output, secrets or "
        "<private> spans. Rules and decisions that you state go to the inbox; `mnemo review` lists them.",
        "To record no conversations: mnemo config set agents.capture false",
        off,
    ]
