"""The commands that are made from a method of `Mnemo`, with the arguments that its request declares."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import MISSING
from keyword import iskeyword
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mnemo.arguments import Argument, arguments_of
from mnemo.cli.invocation import call
from mnemo.engine import Mnemo
from mnemo.errors import UsageError
from mnemo.requests import Consolidate, Forget, ForgetMany

if TYPE_CHECKING:
    from mnemo.memory.edit import ForgottenMany
    from mnemo.results import Changed

DryRun = Annotated[bool, typer.Option("--dry-run", help=arguments_of(Consolidate)["dry_run"].help)]
"""For the commands that are written out."""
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


def command_named(name: str) -> typer.Typer:
    app = typer.Typer()
    if name == "forget":
        takes = arguments_of(Forget) | arguments_of(ForgetMany)
        add_command(app, name, forget, takes | {"name": takes["name"]._replace(default=None)})
    else:
        method = getattr(Mnemo, f"{name}_" if iskeyword(name) else name)
        is_alias = method.__name__.removesuffix("_") != name
        add_command(app, name, method, help=f"The same as `{method.__name__}`." if is_alias else None)
    return app


def add_command(
    app: typer.Typer,
    name: str,
    method: Any,
    takes: Mapping[str, Argument] | None = None,
    help: str | None = None,
) -> None:
    """`method` is called with the caller's `Mnemo` and the arguments given, which are by default its request's."""
    takes = takes or (arguments_of(method.request) if hasattr(method, "request") else {})

    def command(ctx: typer.Context, **typed: Any) -> Any:
        values = ((name, _value(takes[name], value, call(ctx).text)) for name, value in typed.items())
        return method(call(ctx).memory, **{name: value for name, value in values if value is not None})

    parameters = [_CONTEXT, *(_parameter(name, argument) for name, argument in takes.items())]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {it.name: it.annotation for it in parameters}
    command.method = method  # type: ignore[attr-defined]
    app.command(name, help=help or inspect.getdoc(method))(command)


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
