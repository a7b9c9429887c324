"""Each thing that `doctor` looks at. None of them changes anything outside the cache."""

import os
import shutil
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rich.filesize import decimal

from mnemo import dates
from mnemo.agents.install import Connection, Setup
from mnemo.capture.queue import backlog
from mnemo.code import index as indexing
from mnemo.embedding.local import choose_device
from mnemo.errors import CacheDamaged
from mnemo.folders import program_path
from mnemo.hosts import HOSTS
from mnemo.project import checkouts_of, repository_of, strays
from mnemo.records import GLOBAL, Filter
from mnemo.storage.backend import STORED, Store
from mnemo.storage.code.checkouts import find_history, is_sound
from mnemo.storage.conversations import Calls
from mnemo.storage.home import Home
from mnemo.storage.local.repair import disagreements
from mnemo.storage.local.store import LocalStore
from mnemo.workspace import Workspace

REPAIR = "Run: mnemo doctor --repair"
LOW_DISK_BYTES = 50 << 20


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    status: Literal["ok", "notice", "failed"]
    """A notice is worth knowing, and does not change the exit status."""
    detail: str
    remedy: str | None = None


def settings(ws: Workspace, notices: list[str]) -> Check:
    if notices:
        return Check("settings", "notice", " ".join(notices), "See `mnemo config show`.")
    return Check(
        "settings", "ok", f"Valid; the backend is {ws.config.storage.backend}, and you are {ws.user}."
    )


def model(ws: Workspace) -> Check:
    if not ws.embedder:
        return Check("model", "ok", "None: search is by keyword, as the settings ask.")
    dimensions = len(ws.embedder.embed_cue("doctor", ws.progress))
    return Check("model", "ok", f"{ws.embedder.model}, {dimensions} dimensions.")


def device(ws: Workspace) -> Check:
    if ws.config.embedding.provider not in ("onnx", "torch"):
        return Check("device", "ok", "No model runs on this machine.")
    return Check(
        "device", "ok", f"Bulk embedding runs on {choose_device(ws.config.embedding.device, ws.env)}."
    )


def projects(ws: Workspace) -> Check:
    known = ws.backend.projects()
    remedy = "If they are different projects, run `mnemo projects split` in one of the checkouts."
    for project in known:
        checkouts = checkouts_of(project, ws.checkout)
        if len({repository_of(it.origin) for it in checkouts}) > 1 and strays(project, checkouts, known):
            places = ", ".join(f"{it.place} ({it.origin or 'no origin'})" for it in checkouts)
            return Check("projects", "failed", f"{project.name} joins {places}.", remedy)
    if several := [it for it in known if it.acquired and len(it.repositories) > 1]:
        detail = " ".join(f"{it.name} answers for {', '.join(it.known_as('origin'))}." for it in several)
        return Check("projects", "notice", detail, remedy)
    return Check("projects", "ok", "None is known to join different repositories.")


def files(ws: Workspace) -> Check:
    if unreadable := [problem for store in ws.stores() for problem in store.refresh(thorough=True)]:
        return Check("files", "failed", " ".join(unreadable), "Correct those files, or move them away.")
    project, everywhere = map(_contents, ws.stores(shared=False))
    return Check("files", "ok", f"Project: {project}. Global: {everywhere}.")


def index(ws: Workspace) -> Check:
    if not (local := local_stores(ws)):
        return Check("index", "ok", "The database keeps its own indexes.")
    try:
        faults = [
            f"In the {level} store, {fault}."
            for level, store in local.items()
            for fault in disagreements(store, ws.settings(store.scope).redaction.personal)
        ]
    except CacheDamaged as error:
        faults = [error.message]
    if faults:
        return Check("index", "failed", " ".join(faults), REPAIR)
    return Check("index", "ok", "Files, keywords and vectors agree.")


def local_stores(ws: Workspace) -> dict[str, LocalStore]:
    """Those whose indexes are in the home, by what a message calls them."""
    names = {ws.project.id: "project", GLOBAL: "global"}
    return {names.get(it.scope, "shared"): it for it in ws.stores() if isinstance(it, LocalStore)}


def vectors(ws: Workspace) -> Check:
    sizes = [store.index(collection).size() for store in ws.stores() for collection in STORED]
    pending, done = sum(size.pending for size in sizes), sum(size.vectors for size in sizes)
    detail = f"{done:,} of {done + pending:,} passages have one."
    if pending and ws.config.embedding.provider != "none":
        return Check("vectors", "notice", detail, "`mnemo consolidate` computes the rest.")
    return Check("vectors", "ok", detail)


def code(ws: Workspace) -> Check:
    if not (learned := indexing.open_index(ws)):
        return Check("code", "ok", "This checkout has not been learned.")
    history = find_history(ws.home, ws.checkout)
    if not is_sound(learned) or (history and not history.db.is_sound()):
        return Check("code", "failed", "The index's pages are damaged.", REPAIR)
    counts = learned.counts()
    detail = f"Files: {counts.files:,}. Chunks: {counts.chunks:,}."
    if not counts.files or (counts.pending and ws.config.embedding.provider != "none"):
        return Check("code", "notice", f"{detail} The index is not complete.", "Run: mnemo learn --refresh")
    return Check("code", "ok", detail)


def queue(ws: Workspace) -> Check:
    waiting = backlog(ws)
    if notice := waiting.notice():
        return Check("queue", "failed", notice, "Deal with the cause, then run: mnemo capture")
    return Check("queue", "ok", f"Conversations waiting to be stored: {waiting.count}.")


def background(home: Home) -> Check:
    if not (failures := home.failures()):
        return Check("background", "ok", "No work has failed.")
    detail = " ".join(f"`{f.task}` has failed since {f.since[:10]}: {f.message}" for f in failures)
    return Check(
        "background", "failed", detail, "Deal with the cause. `mnemo doctor --repair` clears the record."
    )


def permissions(home: Home) -> Check:
    if not os.access(_existing(home.root), os.W_OK | os.X_OK):
        detail = f"{home.root} cannot be written, so nothing new is stored."
        return Check("permissions", "failed", detail, "Make it writable, or point MNEMO_HOME elsewhere.")
    if is_exposed(home):
        return Check("permissions", "failed", f"Other users can look into {home.root}.", REPAIR)
    return Check("permissions", "ok", f"{home.root} is yours alone.")


def is_exposed(home: Home) -> bool:
    """The home's own mode guards all that is in it, hand-written files included."""
    return os.name != "nt" and home.is_created and bool(stat.S_IMODE(home.root.stat().st_mode) & 0o077)


def disk(home: Home) -> Check:
    free = shutil.disk_usage(_existing(home.root)).free
    detail = f"The cache takes {decimal(home.cache_bytes())}, and {decimal(free)} are free."
    if free < LOW_DISK_BYTES:
        return Check("disk", "failed", detail, "Free some disk space.")
    return Check("disk", "ok", detail)


def _contents(store: Store) -> str:
    counts = {
        "in long-term memory": store.count(Filter(statuses=("active",))),
        "in the inbox": store.count(Filter(statuses=("inbox",))),
        "archived": store.count(Filter(statuses=("archived",))),
    }
    listed = ", ".join(f"{count:,} {where}" for where, count in counts.items())
    return f"{listed}, {decimal(store.stored_bytes())} with conversations"


def _existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if os.path.exists(path))


_INSTALL = "Run: mnemo install"


def hooks(ws: Workspace) -> Check:
    connected = _connected(ws)
    found = [_hooks_of(ws, setup, connection) for setup, connection in connected]
    for host in HOSTS.values():
        called = Calls(ws.home).last(host.call_name("plugin", ws.checkout.root))
        if called and all(setup.host is not host for setup, _ in connected):
            found.append(Check("", "ok", f"{host.name} (plugin): last called {dates.stamp(called)[:19]}Z."))
    if not found:
        return Check("hooks", "notice", "No coding agent is connected.", _INSTALL)
    if not ws.config.agents.enabled:
        found.append(Check("", "notice", "They are switched off here.", "See `agents.enabled`."))
    return _together("hooks", found)


def tools(ws: Workspace) -> Check:
    found = []
    for setup, _ in _connected(ws):
        host = setup.host
        if setup.approved():
            found.append(Check("", "ok", f"{host.name}: approved.", setup.approval_step()))
        elif setup.declined:
            found.append(Check("", "ok", f"{host.name}: not approved, as you chose."))
        elif step := setup.approval_step():
            found.append(Check("", "notice", f"{host.name}: not approved by mnemo.", step))
        elif host.approval or host.allow_list:
            found.append(Check("", "notice", f"{host.name}: not approved.", f"{_again(setup)} --approve"))
    return _together("tools", found or [Check("", "ok", "No connected agent needs them approved.")])


def _connected(ws: Workspace) -> list[tuple[Setup, Connection]]:
    """For each host the hooks that answer, which are the user's own before the checkout's."""
    found = []
    for host in HOSTS.values():
        setups = (Setup(ws, host, project) for project in (False, True))
        found += [(setup, connection) for setup in setups if (connection := setup.connection())][:1]
    return found


def _hooks_of(ws: Workspace, setup: Setup, connection: Connection) -> Check:
    name = setup.host.name + " (project)" * setup.project
    if not program_path(connection.program, ws.env):
        remedy = "Put mnemo on the PATH." if setup.project else _INSTALL
        return Check("", "failed", f"{name}: they run {connection.program}, which is not found.", remedy)
    if connection.lacking:
        return Check("", "notice", f"{name}: some are missing.", _again(setup))
    called = Calls(ws.home).last(setup.name)
    detail = f"{name}: last called {dates.stamp(called)[:19]}Z" if called else f"{name}: never called"
    if not connection.trusted:
        return Check("", "notice", f"{detail}, and not trusted.", setup.first_step)
    if not called:
        remedy = setup.first_step or "Restart the agent and send it a prompt; then run `mnemo doctor` again."
        return Check("", "notice", f"{detail}.", remedy)
    return Check("", "ok", f"{detail}.")


def _again(setup: Setup) -> str:
    return _INSTALL + " --project" * setup.project


def _together(name: str, found: list[Check]) -> Check:
    worst = max((check.status for check in found), key=("ok", "notice", "failed").index)
    remedies = dict.fromkeys(check.remedy for check in found if check.remedy)
    return Check(name, worst, "\n".join(check.detail for check in found), "\n".join(remedies) or None)
