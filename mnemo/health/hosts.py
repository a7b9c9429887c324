"""What `doctor` says of the coding agents: whether their hooks really run, and their tools may."""

import shutil

from mnemo import dates
from mnemo.agents.install import Connection, Setup
from mnemo.health.checks import Check
from mnemo.hosts import HOSTS
from mnemo.storage.conversations import Calls
from mnemo.workspace import Workspace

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
    if not shutil.which(connection.program, path=ws.env.get("PATH", "")):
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
