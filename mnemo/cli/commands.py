"""A command made from a method of `Mnemo`, with the arguments that the method's request declares."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import MISSING
from typing import Annotated, Any

import typer

from mnemo.arguments import Argument, arguments_of
from mnemo.cli.invocation import call

_CONTEXT = inspect.Parameter("ctx", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)


def add_command(
    app: typer.Typer,
    method: Any,
    gives: Any,
    name: str | None = None,
    *,
    arguments: Mapping[str, Argument] | None = None,
    help: str | None = None,
) -> None:
    """`method` is called with the caller's `Mnemo` and the arguments that were given, and returns `gives`."""
    takes = arguments_of(method.request) if arguments is None else arguments

    def command(ctx: typer.Context, **typed: Any) -> Any:
        values = ((name, _value(takes[name], value, call(ctx).text)) for name, value in typed.items())
        return method(call(ctx).memory, **{name: value for name, value in values if value is not None})

    parameters = [_CONTEXT, *(_parameter(name, argument) for name, argument in takes.items())]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {it.name: it.annotation for it in parameters} | {"return": gives}
    app.command(name or method.__name__, help=help or inspect.getdoc(method))(command)


def _parameter(name: str, argument: Argument) -> inspect.Parameter:
    kind: Any = argument.kind if argument.kind in (int, float, bool) else str
    default = None if argument.default in ((), "") else argument.default
    if argument.many or _is_words(argument):
        kind = list[str]
    if argument.positional and not argument.flags:
        declared = typer.Argument(help=argument.help)
    elif argument.sets is not None or (kind is bool and not default):
        flags = argument.flags or [f"--{name.replace('_', '-')}"]
        kind, default, declared = bool, False, typer.Option(*flags, help=argument.help)
    else:
        declared = typer.Option(*argument.flags, help=argument.help, metavar=argument.metavar)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if default is MISSING else default,
        annotation=Annotated[kind | None if default is None else kind, declared],
    )


def _is_words(argument: Argument) -> bool:
    """A cue may be typed without quotation marks."""
    return argument.positional and argument.default == ""


def _value(argument: Argument, typed: Any, read: Callable[[str], str]) -> Any:
    if argument.sets is not None:
        return argument.sets if typed else None
    if typed and _is_words(argument):
        typed = " ".join(typed)
    return read(typed) if typed and argument.stdin else typed
