"""`serve`, and `token create`, `list` and `revoke`."""

import threading
from pathlib import Path
from typing import Annotated

import typer

from mnemo.cli.invocation import call
from mnemo.cli.screen import Screen, view
from mnemo.errors import MissingExtra
from mnemo.exchange import tokens
from mnemo.web.options import Options

app = typer.Typer()
token = typer.Typer(help="Tokens that let teammates use `mnemo serve` on a shared database.")
app.add_typer(token, name="token")

_DEFAULTS = Options()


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


@token.command()
def create(
    ctx: typer.Context,
    user: Annotated[str | None, typer.Argument(help="Whom it acts as; you by default.")] = None,
    projects: Annotated[
        list[str] | None,
        typer.Option("--project", help="A project that it reaches; this one by default. Repeat it for more."),
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="It can change nothing.")] = False,
) -> tokens.ListedToken:
    """Make a token. Its secret is shown only this once."""
    return call(ctx).memory.create_token(user, projects=projects, read_only=read_only)


@token.command("list")
def list_tokens(ctx: typer.Context) -> tokens.ListedTokens:
    """List every token, without its secret."""
    return call(ctx).memory.tokens()


@token.command()
def revoke(
    ctx: typer.Context, id: Annotated[str, typer.Argument(help="Its id, from `mnemo token list`.")]
) -> tokens.ListedToken:
    """End a token, on every server at once."""
    return call(ctx).memory.revoke_token(id)


@view
def _token(reply: tokens.ListedToken, screen: Screen) -> None:
    if reply.token:
        screen.line(f"Token {reply.id} for {reply.user}: {_access(reply)} in {', '.join(reply.projects)}.")
        screen.line((reply.token, "bold"))
        screen.line(("Copy it now. Only its hash is stored.", "dim"))
    else:
        screen.line(f"Revoked token {reply.id} of {reply.user}.")


@view
def _tokens(reply: tokens.ListedTokens, screen: Screen) -> None:
    if not reply.tokens:
        screen.line("No tokens. ", ("Make one with `mnemo token create USER`.", "dim"))
        return
    rows = ([it.id, it.user, _access(it), it.created_at[:10], ", ".join(it.projects)] for it in reply.tokens)
    screen.table(["id", "user", "access", "created", "projects"], rows)


def _access(listed: tokens.ListedToken) -> str:
    return "revoked" if listed.revoked_at else "read-only" if listed.read_only else "read-write"
