"""The commands that are made from a method of `Mnemo`, with the arguments that its request declares."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mnemo.arguments import Argument, arguments_of
from mnemo.cli.invocation import call
from mnemo.engine import Mnemo
from mnemo.errors import UsageError
from mnemo.requests import Forget, ForgetMany

if TYPE_CHECKING:
    from mnemo.memory.edit import ForgottenMany
    from mnemo.results import Changed

_CONTEXT = inspect.Parameter("ctx", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)


def forget(
    memory: Mnemo, name: str | None = None, purge: bool = False, **given: Any
) -> "Changed | ForgottenMany":
    """Archive one memory or conversation, or all memories that pass a filter. `restore` undoes it."""
    if name is not None and not given.keys() - {"level", "yes"}:
        return memory.forget(name, purge=purge, level=given.get("level", "both"))
    if name is not None or purge:
        raise UsageError(
            "A name or --purge cannot go with a filter.",
            "Give one name, which is sought at both levels, or only filters.",
        )
    return memory.forget_many(**given)


def method_of(name: str) -> Any:
    """What a command calls, with the caller's `Mnemo` and the arguments that were given."""
    return forget if name == "forget" else getattr(Mnemo, name)


def command_named(name: str) -> typer.Typer:
    method = method_of(name)
    takes = arguments_of(method.request) if hasattr(method, "request") else {}
    if method is forget:
        takes = arguments_of(Forget) | arguments_of(ForgetMany)
        takes["name"] = takes["name"]._replace(default=None)

    def command(ctx: typer.Context, **typed: Any) -> Any:
        values = ((name, _value(takes[name], value, call(ctx).text)) for name, value in typed.items())
        return method(call(ctx).memory, **{name: value for name, value in values if value is not None})

    parameters = [_CONTEXT, *(_parameter(name, argument) for name, argument in takes.items())]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {it.name: it.annotation for it in parameters}
    help = inspect.getdoc(method) if method.__name__ == name else f"The same as `{method.__name__}`."
    app = typer.Typer()
    app.command(name, help=help)(command)
    return app


def _parameter(name: str, argument: Argument) -> inspect.Parameter:
    kind: Any = argument.kind if argument.kind in (int, float, bool) else str
    default = None if argument.default in ((), "") else argument.default
    if argument.many or _is_words(argument):
        kind = list[str]
    if argument.positional and not argument.flags:
        declared = typer.Argument(help=argument.help)
    elif argument.sets is not None or default is False:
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
