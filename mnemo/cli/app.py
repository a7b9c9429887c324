"""The command table, and the one place where replies and errors become output and an exit status."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from mnemo import __version__, replies
from mnemo.cli.commands import command_named
from mnemo.cli.invocation import Invocation, call
from mnemo.cli.screen import Screen, show
from mnemo.errors import MnemoError, UsageError

PANELS = {
    "Write": "memorize note report",
    "Read": "remember recall reflect show episodes",
    "Change": "revise conflicts settle forget erase restore consolidate",
    "Code": "learn confirm",
    "Agents": "install uninstall context injections mcp hook review capture curate usage",
    "Move and share": "share unshare check import sources export sync projects serve token",
    "Set up and check": "config status doctor daemon",
}
COMMANDS = {name: panel for panel, names in PANELS.items() for name in names.split()}
"""Each with its heading in the help."""

_WRITTEN_OUT = {"config": "config"} | dict.fromkeys(["mcp", "hook", "serve", "daemon", "check"], "processes")
"""The module of each command that is written by hand, imported only when called. `commands.py` makes the rest."""


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            from difflib import get_close_matches

            near = get_close_matches(cmd_name, COMMANDS, 1)
            hint = f"Did you mean `{near[0]}`?" if near else "`mnemo --help` lists the commands."
            if not ctx.resilient_parsing:
                raise UsageError(f"There is no command {cmd_name[:40]!r}.", hint)
            return None
        return _command(cmd_name)


app = typer.Typer(cls=_LazyGroup, rich_markup_mode="markdown", pretty_exceptions_enable=False)


def _print_version(ctx: typer.Context, wanted: bool) -> None:
    if wanted:
        call(ctx).stdout.write(f"mnemo {__version__}\n")
        raise typer.Exit


@app.callback()
def mnemo(
    _json: Annotated[bool, typer.Option("--json", help="Reply in JSON, as when piped.")] = False,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A memory for coding agents. `memorize` and `note` write; `remember` reads."""


def run(argv: Sequence[str], invocation: Invocation) -> int:
    """Run one command line. A command returns its reply, or None if it speaks its own protocol."""
    options_end = argv.index("--") if "--" in argv else len(argv)
    arguments = [word for position, word in enumerate(argv) if word != "--json" or position > options_end]
    as_json = len(arguments) < len(argv) or not invocation.stdout.isatty()
    invocation.may_ask = not as_json and invocation.stdin.isatty()
    status = 0
    try:
        with invocation.cleanup:
            reply = _invoke(arguments or ["--help"], invocation)
        if reply is None or isinstance(reply, int):
            return reply or 0
        status = getattr(reply, "exit_status", 0)
        _print_reply(reply, invocation, as_json)
        return status
    except BrokenPipeError:
        return status
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if invocation.env.get("MNEMO_TRACEBACK"):
            raise
        failure = _explained(error, arguments)
        with suppress(OSError):
            print_error(failure, invocation, as_json)
        return failure.exit_status


@cache
def root() -> Any:
    return typer.main.get_command(app)


@cache
def _command(name: str) -> Any:
    module = _WRITTEN_OUT.get(name)
    commands = import_module(f"mnemo.cli.{module}").app if module else command_named(name)
    commands.rich_markup_mode = app.rich_markup_mode
    command: Any = typer.main.get_group(commands).commands[name]
    command.rich_help_panel = COMMANDS[name]
    return command


def _invoke(arguments: list[str], invocation: Invocation) -> Any:
    return root().main(_text_last(arguments), "mnemo", standalone_mode=False, obj=invocation)


def _text_last(arguments: list[str]) -> list[str]:
    """Put `--` before text such as "- item" or "-D is forced", which would be taken for flags."""

    def is_text(word: str) -> bool:
        return any(map(str.isspace, word.partition("=")[0])) or word.startswith("---")

    name, *rest = arguments
    if name not in COMMANDS or "--" in rest or not any(word[:1] == "-" and is_text(word) for word in rest):
        return arguments
    options = (option for option in _command(name).params if not getattr(option, "is_flag", True))
    with_value = {flag for option in options for flag in option.opts}
    flags, texts, words = list[str](), list[str](), iter(rest)
    for word in words:
        if word in with_value:
            flags += [word, next(words, "")]
        else:
            (flags if word[:1] == "-" != word and not is_text(word) else texts).append(word)
    return arguments if isinstance(_command(name), TyperGroup) else [name, *flags, "--", *texts]


def _explained(error: Exception, arguments: Sequence[str]) -> MnemoError:
    if isinstance(error, typer.TyperException):
        command = f" {arguments[0]}" if arguments and arguments[0] in COMMANDS else ""
        return UsageError(error.format_message(), f"See `mnemo{command} --help`.")
    return replies.explained(error)


def _print_reply(reply: Any, invocation: Invocation, as_json: bool) -> None:
    envelope = replies.success(reply, invocation.warnings)
    if as_json:
        _print_json(envelope, invocation)
        return
    import_module("mnemo.cli.views")
    show(reply, Screen(invocation.stdout, invocation.env))
    for warning in envelope["warnings"]:
        Screen(invocation.stderr, invocation.env).line(("warning: ", "yellow"), warning)


def print_error(error: MnemoError, invocation: Invocation, as_json: bool) -> None:
    envelope = replies.failure(error)
    if as_json:
        _print_json(envelope, invocation)
        return
    message, hint = envelope["error"]["message"], envelope["error"]["hint"]
    Screen(invocation.stderr, invocation.env).line(("error: ", "bold red"), f"{message}\n", (hint, "dim"))


def _print_json(envelope: dict[str, Any], invocation: Invocation) -> None:
    invocation.stdout.buffer.write(replies.encoded(envelope) + b"\n")
    invocation.stdout.buffer.flush()
