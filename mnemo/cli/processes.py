"""The commands that call no verb of the engine: `mcp`, `hook`, `serve`, `daemon` and `check`."""

import threading
from pathlib import Path
from typing import Annotated

import typer

from mnemo.cli.invocation import call
from mnemo.cli.screen import Screen, view
from mnemo.errors import MissingExtra, NotFound
from mnemo.exchange import checking
from mnemo.exchange.checking import CheckedChange
from mnemo.folders import expanded, home_folder
from mnemo.hosts import HOSTS
from mnemo.resident import control
from mnemo.web.options import Options

app = typer.Typer()
daemon = typer.Typer(help="The resident process that keeps commands fast. It starts and exits by itself.")
app.add_typer(daemon, name="daemon")

_DEFAULTS = Options()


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

    project = project and Path(expanded(str(project), call(ctx).env))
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


@app.command()
def check(
    ctx: typer.Context,
    base: Annotated[
        str | None,
        typer.Argument(help="The branch or commit that the change is for; else the default branch."),
    ] = None,
) -> CheckedChange:
    """List the shared memories that a change has made doubtful, and exit with 1 if there are any.

    It reads only the checkout, so it needs no home and no model.
    """
    return checking.check(call(ctx).folder, call(ctx).env, base)


@app.command()
def serve(
    ctx: typer.Context,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = _DEFAULTS.port,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = _DEFAULTS.host,
    names: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-host", metavar="NAME", help="A name that others reach it by. Repeat it for more."
        ),
    ] = None,
    rate: Annotated[int, typer.Option(min=1, help="Requests a minute for each token.")] = _DEFAULTS.rate,
    token_file: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Take the link's token from this file, so that it lasts."),
    ] = None,
) -> None:
    """Serve the web view, the HTTP API and MCP over HTTP, and print a link to open."""
    from mnemo.resident.warming import load_everything

    try:
        from mnemo.web.server import serve
    except ModuleNotFoundError as error:
        raise MissingExtra.named("server") from error

    invocation = call(ctx)
    memory = invocation.memory

    def announce(line: str) -> None:
        invocation.stdout.write(f"{line}\n")
        invocation.stdout.flush()
        threading.Thread(target=load_everything, args=(memory.home, memory.env), daemon=True).start()

    serve(memory, Options(host, port, tuple(names or ()), rate, token_file), announce)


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
