"""`install` and `uninstall`: mnemo's hooks, MCP server and skill in each coding agent's settings."""

import os
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mnemo.agents.install import entries
from mnemo.agents.install.edits import Action, Edits, JsonSettings, TomlSettings
from mnemo.agents.install.entries import Launcher, is_our_handler, is_our_server, is_ours
from mnemo.agents.install.jsonc import Route
from mnemo.embedding.files import MODEL_FOLDERS
from mnemo.embedding.remote import key_variable
from mnemo.errors import InvalidInput, MnemoError, NotFound, UsageError
from mnemo.folders import program_path, user_folder
from mnemo.hosts import HOSTS, SERVER_NAME, Host
from mnemo.requests import Install, Uninstall
from mnemo.storage.conversations import Calls
from mnemo.workspace import Workspace

_CHOICES = f"Choose with --target: {', '.join(HOSTS)}."
_DECLINED = "declined"
"""In the receipt of a file with hooks: the user has said not to approve the tools."""


@dataclass(frozen=True, slots=True)
class FileChange:
    host: str
    part: str
    """`hooks`, `mcp`, `skill`, or `approval` where that has a file of its own."""
    path: str
    action: Action


@dataclass(frozen=True, slots=True)
class Installation:
    hosts: list[str]
    changes: list[FileChange]
    notes: list[str]
    """What will be recorded, what was approved, and what is left for the user to do."""
    dry_run: bool


@dataclass(frozen=True, slots=True)
class Connection:
    """What a host's settings hold of mnemo's hooks."""

    program: str
    lacking: list[str]
    """Events without a hook."""
    trusted: bool = True


def install(ws: Workspace, asked: Install) -> Installation:
    """Connect the hosts named, or else every host found on this machine. Running it again changes nothing."""
    hosts = _named(ws, asked.targets) or [host for host in HOSTS.values() if _is_present(ws, host)]
    if not hosts:
        raise NotFound("No coding agent was found on this machine.", _CHOICES)
    edits = Edits(ws.home)
    launcher = Launcher.on_path("project") if asked.project else Launcher.find(_variables(ws), _secrets(ws))
    setups = [Setup(ws, host, asked.project, edits) for host in hosts]
    for setup in setups:
        setup.connect(launcher, asked.approve)
    notes = [*_what_is_recorded(ws), *_what_is_approved(setups), "Restart running agents."]
    if asked.project:
        notes.append(
            "Commit these files. They run `mnemo` from each person's PATH, and do nothing without it."
        )
    notes += filter(None, (step for it in setups for step in (it.trust_step(), it.approval_step())))
    installation = _finish(edits, setups, notes, asked.dry_run)
    for setup in setups:
        if not asked.dry_run and edits.action(setup.files["hooks"]) != "unchanged":
            Calls(ws.home).forget(setup.name)
    return installation


def uninstall(ws: Workspace, asked: Uninstall) -> Installation:
    """Take mnemo out of the hosts named, or else out of all of them. Memories stay."""
    named, edits = _named(ws, asked.targets), Edits(ws.home)
    every = {name: Setup(ws, host, asked.project, edits) for name, host in HOSTS.items()}
    going = [every[host.name] for host in named] or [it for it in every.values() if it.may_be_connected()]
    skills_in_use = {it.files["skill"] for it in every.values() if it not in going and it.connection()}
    for setup in going:
        setup.disconnect()
        if is_ours(edits.read(skill := setup.files["skill"])) and skill not in skills_in_use:
            edits.write(skill, None)
    return _finish(edits, going, [f"Your memories stay in {ws.home.root}."], asked.dry_run)


class Setup:
    """One host's settings: the user's own, or with `project` those in the checkout."""

    def __init__(self, ws: Workspace, host: Host, project: bool, edits: Edits | None = None) -> None:
        self.host, self.project = host, project
        self.name = host.call_name("project" if project else "", ws.checkout.root)
        self._ws, self._edits = ws, edits or Edits(ws.home)
        own = {"hooks": host.hooks_file, "mcp": host.servers_file, "skill": f"{host.skills}/mnemo/SKILL.md"}
        if host.allow_list and host.allow_list.file:
            own["approval"] = host.allow_list.file
        self._own = {part: host.path(template, ws.env, ws.folder) for part, template in own.items()}
        in_checkout = {part: ws.checkout.root / name for part, name in host.project_files.items()}
        self.files = in_checkout if project else self._own
        self._list_file = self.files.get("approval" if "approval" in own else "hooks")

    def connect(self, launcher: Launcher, approve: bool | None) -> None:
        """Unless `approve` says, the tools are approved if the user has never declined."""
        self._check_places()
        host, is_new, receipt = self.host, not self.connection(), self._edits.receipt(self.files["hooks"])
        if approve:
            receipt.pop(_DECLINED, None)
        elif approve is not None:
            receipt[_DECLINED] = ""
        if self.host.is_hooked_by_plugin:
            self._write(self.files["hooks"], entries.plugin(host, launcher))
        else:
            with self._edits.editing(self.files["hooks"], JsonSettings) as settings:
                for key, value in host.hooks_preamble.items():
                    settings.set_default(key, value)
                settings.set_hooks(entries.hook_entries(host, launcher), partial(is_our_handler, host))
        if "mcp" in self.files and self._add_server(launcher, approve):
            self._list_tools(wanted=not self.declined, is_new=is_new)
        self._write(self.files["skill"], entries.skill())

    def disconnect(self) -> None:
        self._check_places()
        host, hooks = self.host, self.files["hooks"]
        self._list_tools(wanted=False, is_new=not (self.connection() or self._edits.receipt(hooks)))
        if "mcp" in self.files:
            with self._servers() as servers:
                if is_our_server(servers.server(host.servers_key, SERVER_NAME)):
                    servers.remove_server(host.servers_key, SERVER_NAME)
        if host.trust_step:
            with self._edits.editing(self._own["mcp"], TomlSettings) as trust:
                for route in reversed(self._handlers()):
                    trust.drop_trust(hooks, route)
        if not self.host.is_hooked_by_plugin:
            with self._edits.editing(hooks, JsonSettings) as settings:
                settings.set_hooks({}, partial(is_our_handler, host))
                for key in host.hooks_preamble:
                    settings.remove_default(key)
        elif is_ours(self._edits.read(hooks)):
            self._edits.write(hooks, None)
        for path in self.files.values():
            self._edits.drop_receipt(path)

    def connection(self) -> Connection | None:
        """None also where the file cannot be read, so that it stands in no other host's way."""
        host, hooks = self.host, self.files["hooks"]
        with suppress(MnemoError, ValueError):
            if self.host.is_hooked_by_plugin:
                argv = entries.plugin_argv(self._edits.read(hooks) or "")
                return Connection(argv[0], []) if argv else None
            if handlers := self._handlers():
                events = {route[1] for route in handlers}
                lacking = [hook.event for hook in host.hooks if hook.event not in events]
                return Connection(self._program(handlers[0]), lacking, self._trusted(handlers))
        return None

    def may_be_connected(self) -> bool:
        """By text alone, so that a broken file of a host that was never connected stands in nobody's way."""
        with suppress(MnemoError):
            hooks, server = (
                part in self.files and self._edits.read(self.files[part]) for part in ("hooks", "mcp")
            )
            return self.host.has_hooks(hooks or "") or SERVER_NAME in (server or "")
        return False

    @property
    def declined(self) -> bool:
        return _DECLINED in self._edits.receipt(self.files["hooks"])

    def approved(self) -> bool:
        """Whether a setting lets the tools run unasked in this checkout."""
        host = self.host
        with suppress(MnemoError):
            if host.allow_list and self._list_file:
                with self._edits.editing(self._list_file, JsonSettings) as settings:
                    return bool(settings.listings(self._list_route(), host.allow_list.item))
            if host.approval:
                with self._servers() as servers:
                    found = servers.server(host.servers_key, SERVER_NAME)
                    return is_our_server(found) and all(found.get(k) == v for k, v in host.approval.items())
        return False

    def approval_step(self) -> str:
        if "mcp" not in self.files:
            return (
                f"{self.host.title} takes no MCP server from a project. For the tools, run `mnemo install`."
            )
        return "" if self.declined else self.host.approval_step

    def trust_step(self) -> str:
        """A hook that has changed needs trusting again."""
        connection = self.connection()
        is_due = connection and (
            not connection.trusted or self._edits.action(self.files["hooks"]) != "unchanged"
        )
        return self.first_step if is_due else ""

    @property
    def first_step(self) -> str:
        """What the user must do before the host runs these hooks."""
        return (self.project and self.host.project_step) or self.host.trust_step

    def _add_server(self, launcher: Launcher, approve: bool | None) -> bool:
        """False if the name is taken, since that server is then not mnemo's to approve."""
        host = self.host
        with self._servers() as servers:
            found = servers.server(host.servers_key, SERVER_NAME)
            if found is not None and not is_our_server(found):
                self._ws.warn(
                    f"{self.files['mcp']} already has another server named {SERVER_NAME}, which was left as it is."
                )
                return False
            entry = entries.server_entry(host, launcher, found or {})
            for key, value in host.approval.items():
                if approve or (key not in entry and not self.declined):
                    entry[key] = value
                elif approve is False and entry.get(key) == value:
                    del entry[key]
            if entry != found:
                servers.set_server(host.servers_key, SERVER_NAME, entry)
        return True

    def _list_tools(self, *, wanted: bool, is_new: bool) -> None:
        if (allowed := self.host.allow_list) and self._list_file:
            with self._edits.editing(self._list_file, JsonSettings) as settings:
                if is_new:
                    settings.keep_items(allowed.route, allowed.item)
                if wanted:
                    settings.add_item(self._list_route(), allowed.item)
                else:
                    settings.remove_items(allowed.route, allowed.item)

    def _list_route(self) -> Route:
        route = self.host.allow_list.route if self.host.allow_list else ()
        return tuple(str(self._ws.checkout.root) if key == "*" else key for key in route)

    def _write(self, path: Path, text: str) -> None:
        if (found := self._edits.read(path)) is None or is_ours(found):
            self._edits.write(path, text)
        else:
            self._ws.warn(f"{path} was not written by mnemo, and was left as it is.")

    def _handlers(self) -> list[Route]:
        with self._edits.editing(self.files["hooks"], JsonSettings) as settings:
            return settings.handlers(partial(is_our_handler, self.host))

    def _program(self, route: Route) -> str:
        with self._edits.editing(self.files["hooks"], JsonSettings) as settings:
            return entries.handler_argv(self.host, settings.handler(route))[0]

    def _trusted(self, handlers: list[Route]) -> bool:
        if not self.host.trust_step:
            return True
        with suppress(MnemoError), self._edits.editing(self._own["mcp"], TomlSettings) as trust:
            return all(trust.trusts(self.files["hooks"], route) for route in handlers)
        return False

    def _servers(self) -> AbstractContextManager[JsonSettings | TomlSettings]:
        path = self.files["mcp"]
        editing = self._edits.editing
        return editing(path, TomlSettings) if path.suffix == ".toml" else editing(path, JsonSettings)

    def _check_places(self) -> None:
        """A repository is not trusted, so its links must not lead mnemo to edit another file."""
        root = os.path.realpath(self._ws.checkout.root)
        if self.project and root == os.path.realpath(user_folder(self._ws.env)):
            raise UsageError(
                "Your own folder is not a project.", "Run it in a checkout, or without --project."
            )
        for path in self.files.values() if self.project else ():
            if not Path(os.path.realpath(path)).is_relative_to(root):
                raise InvalidInput(
                    f"{path} leads out of the checkout.", "Nothing was changed. Remove that link."
                )


def _finish(edits: Edits, setups: list[Setup], notes: list[str], dry_run: bool) -> Installation:
    changes = [
        FileChange(setup.host.name, part, str(path), edits.action(path))
        for setup in setups
        for part, path in setup.files.items()
    ]
    if not dry_run:
        edits.apply()
    return Installation([setup.host.name for setup in setups], changes, notes, dry_run)


def _named(ws: Workspace, targets: Sequence[str]) -> list[Host]:
    ws.require_local()
    names = dict.fromkeys(name.strip().lower() for target in targets for name in target.split(","))
    for name in names:
        if name not in HOSTS:
            raise UsageError(f"{name!r} is not a host that mnemo knows.", _CHOICES)
    return [HOSTS[name] for name in names]


def _is_present(ws: Workspace, host: Host) -> bool:
    on_path = (program_path(program, ws.env) for program in host.programs)
    return host.path("{folder}", ws.env, ws.folder).is_dir() or any(on_path)


def _variables(ws: Workspace) -> dict[str, str]:
    """What mnemo needs to find its home and its model: some hosts pass on almost no variables."""
    variables = {name: str(ws.path(ws.env[name])) for name in MODEL_FOLDERS if ws.env.get(name)}
    if ws.home.path != Path(user_folder(ws.env), ".mnemo"):
        variables["MNEMO_HOME"] = str(ws.home.path)
    return variables


def _secrets(ws: Workspace) -> list[str]:
    storage = ws.config.storage
    names = [key_variable(ws.config.embedding), storage.url_env if storage.backend == "postgres" else ""]
    return [name for name in names if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name)]


def _what_is_approved(setups: list[Setup]) -> list[str]:
    if not (titles := [setup.host.title for setup in setups if setup.approved()]):
        return []
    return [
        f"mnemo's own tools, and no others, are approved to run without asking in {', '.join(titles)}. "
        f"To take that back: mnemo install {'--project ' * setups[0].project}--no-approve"
    ]


def _what_is_recorded(ws: Workspace) -> list[str]:
    off = "To turn mnemo off in one project: mnemo config set --project agents.enabled false"
    if not ws.config.agents.is_capturing:
        return ["Capture is off: only what you or an agent ask mnemo to keep is recorded.", off]
    return [
        f"What you and the agent say is recorded in {ws.home.root}, without tool output, secrets or "
        "<private> spans. Rules and decisions that you state go to the inbox; `mnemo review` lists them.",
        "To record no conversations: mnemo config set agents.capture false",
        off,
    ]
