"""Listen, say where, and serve until stopped."""

import secrets
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn

from mnemo.engine import Mnemo
from mnemo.errors import InvalidInput, MnemoError
from mnemo.web.access import Access
from mnemo.web.app import build_app
from mnemo.web.options import Options

SHORTEST_TOKEN = 24
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve(owner: Mnemo, options: Options, announce: Callable[[str], None]) -> None:
    """`announce` is given the line to show, once the port accepts connections."""
    ws = owner.workspace()
    token: str | None = secrets.token_urlsafe(32)
    if options.token_file:
        token = _read_token(owner.folder / options.token_file)
    elif options.is_exposed and ws.config.storage.backend == "postgres":
        token = (
            None  # A team's server writes to a log, where a token that reaches everything does not belong.
        )
    app = build_app(Access(owner, token, exposed=options.is_exposed), options)
    config = uvicorn.Config(
        app, log_level="warning", server_header=False, ws="none", lifespan="on", timeout_graceful_shutdown=10
    )
    with _listen(options) as listener:
        host = _WILDCARDS.get(options.host, options.host)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        if token:
            announce(f"Serving {ws.project.name} until Ctrl-C. Open {address}#token={token}")
        else:
            announce(f"Serving at {address} to holders of a token from `mnemo token create`.")
        uvicorn.Server(config).run([listener])


def _listen(options: Options) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        raise MnemoError(
            f"Cannot listen on port {options.port} of {options.host}: {error.strerror}.",
            "Choose another with --port; 0 takes any free one.",
        ) from None
    # Connections inherit it. Without it, each reply waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _read_token(path: Path) -> str:
    token = path.read_text("utf-8-sig", "replace").strip()
    if len(token) < SHORTEST_TOKEN or not (
        token.isascii() and token.replace("-", "").replace("_", "").isalnum()
    ):
        raise InvalidInput(
            f"{path} does not hold a token of {SHORTEST_TOKEN} or more letters, digits, - and _.",
            "Make one with `openssl rand -hex 32`.",
        )
    return token
