"""`install`, `uninstall`, `mcp` and `hook`."""

from pathlib import Path
from typing import Annotated

import typer

from mnemo.agents.install import Installation
from mnemo.cli.commands import add_command
from mnemo.cli.invocation import call
from mnemo.cli.screen import Screen, view
from mnemo.engine import Mnemo
from mnemo.errors import NotFound
from mnemo.hosts import HOSTS

app = typer.Typer()
add_command(app, "install", Mnemo.install)
add_command(app, "uninstall", Mnemo.uninstall)

_PARTS = {"hooks": "hooks", "mcp": "MCP server", "skill": "skill"}


@app.command()
def mcp(
    ctx: typer.Context,
    project: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The project's folder; else the one that the host names."),
    ] = None,
) -> None:
    """Serve MCP tools on standard input and output, for a host to start."""
    from mnemo.resident.relay import Relay

    if project and not (call(ctx).folder / project).is_dir():
        raise NotFound(f"{project} is not a folder.", "Give the project's folder.")
    Relay(str(call(ctx).folder), dict(call(ctx).env), str(project) if project else None).serve()


@app.command()
def hook(ctx: typer.Context, host: Annotated[str, typer.Argument(help=", ".join(HOSTS))]) -> None:
    """Answer one of a host's events, given as JSON on standard input. It always exits with 0."""
    from mnemo.agents import hooks

    invocation = call(ctx)
    invocation.stdout.write(
        hooks.run(host, invocation.stdin.buffer.read(), invocation.env, invocation.folder)
    )


@view
def _installation(reply: Installation, screen: Screen) -> None:
    if not reply.hosts:
        screen.line("mnemo is not installed in any host.")
    for host in reply.hosts:
        screen.line((HOSTS[host].title, "bold"))
        for change in (change for change in reply.changes if change.host == host):
            action = "would be " * (reply.dry_run and change.action != "unchanged") + change.action
            screen.line(f"  {_PARTS[change.part]:<11} {change.path} ", (action, "dim"))
    screen.line()
    for note in reply.notes:
        screen.line(note)
    if reply.dry_run:
        screen.line(("This was a dry run: nothing was changed.", "yellow"))
