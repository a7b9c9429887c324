"""`daemon start`, `stop` and `status`."""

import typer

from mnemo.cli.invocation import call
from mnemo.cli.screen import Screen, view
from mnemo.folders import home_folder
from mnemo.resident import control

app = typer.Typer()
daemon = typer.Typer(help="The resident process that keeps commands fast. It starts and exits by itself.")
app.add_typer(daemon, name="daemon")


@daemon.command()
def start(ctx: typer.Context) -> control.ResidentStatus:
    """Start it now, and wait until it is warm."""
    return control.start(_home(ctx))


@daemon.command()
def stop(ctx: typer.Context) -> control.ResidentStopped:
    """Stop it, once the commands that it is running are done."""
    return control.stop(_home(ctx))


@daemon.command()
def status(ctx: typer.Context) -> control.ResidentStatus:
    """Say whether it is running."""
    return control.status(_home(ctx))


def _home(ctx: typer.Context) -> str:
    return home_folder(call(ctx).env, str(call(ctx).folder))


@view
def _status(reply: control.ResidentStatus, screen: Screen) -> None:
    if not reply.running:
        screen.line("Not running. ", ("The next command starts it.", "dim"))
    elif not reply.responding:
        screen.line(f"Process {reply.pid} does not answer. ", ("`mnemo daemon start` replaces it.", "dim"))
    else:
        screen.line(f"Running as process {reply.pid}: {reply.served} commands in {reply.uptime_seconds} s.")


@view
def _stopped(reply: control.ResidentStopped, screen: Screen) -> None:
    screen.line(f"Stopped process {reply.pid}." if reply.stopped else "It was not running.")
