"""The commands that are made from a method of `Mnemo`, with the arguments that its request declares."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import MISSING
from keyword import iskeyword
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mnemo.arguments import Argument, arguments_of
from mnemo.cli.invocation import Invocation, call
from mnemo.engine import Mnemo
from mnemo.errors import UsageError
from mnemo.requests import Approve, Forget, ForgetMany

if TYPE_CHECKING:
    from mnemo.memory.edit import ForgottenMany
    from mnemo.results import Changed

_CONTEXT = inspect.Parameter("ctx", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
_GROUPS: dict[str, dict[str, Any]] = {
    "review": {"": Mnemo.review, "approve": Mnemo.approve, "edit": Mnemo.approve, "discard": Mnemo.discard},
    "sync": {"": Mnemo.sync, "init": Mnemo.sync_init, "status": Mnemo.sync_status},
    "sources": {"": Mnemo.sources, "drop": Mnemo.drop_source},
    "projects": {
        "": Mnemo.projects,
        "list": Mnemo.projects,
        "rename": Mnemo.rename_project,
        "merge": Mnemo.merge_projects,
        "split": Mnemo.split_project,
    },
    "token": {"create": Mnemo.create_token, "list": Mnemo.tokens, "revoke": Mnemo.revoke_token},
}
"""The method behind each second word, and behind none. Every other command has its method's name."""
_HELP = {
    "review approve": "Keep it in long-term memory, and retire what it supersedes.",
    "review edit": "Approve it in your own words.",
    "recall": "The same as `remember`.",
    "projects": "List, rename, merge and split projects.",
    "token": "Tokens that let teammates use `mnemo serve` on a shared database.",
}
"""Where a command's help is not its method's."""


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


def _answers(invocation: Invocation, given: Mapping[str, Any]) -> dict[str, bool]:
    """To what `install` offers and no flag has settled. They are asked before anything is changed."""
    from mnemo.agents.offers import OFFERS

    settled = {offer.name: False for offer in OFFERS if offer.name in given}
    offers = invocation.memory.install(**{**given, **settled, "dry_run": True}).offers
    return {offer.name: invocation.ask(offer.question, offer.suggested) for offer in offers}


def command_named(name: str) -> typer.Typer:
    app = typer.Typer()
    if name not in _GROUPS:
        method = forget if name == "forget" else getattr(Mnemo, f"{name}_" if iskeyword(name) else name)
        app.command(name)(_command(name, method))
        return app
    group = typer.Typer(help=_HELP.get(name) or _GROUPS[name][""].__doc__)
    for word, method in _GROUPS[name].items():
        register = group.command(word) if word else group.callback(invoke_without_command=True)
        register(_command(f"{name} {word}".strip(), method))
    app.add_typer(group, name=name)
    return app


def _command(words: str, method: Any) -> Callable[..., Any]:
    """It calls `method` with the caller's `Mnemo` and the arguments that were given."""
    takes = _arguments(words, method)

    def command(ctx: typer.Context, **typed: Any) -> Any:
        if ctx.invoked_subcommand:
            return None
        values = ((name, _value(takes[name], value, call(ctx).text)) for name, value in typed.items())
        given = {name: value for name, value in values if value is not None}
        if words == "install" and call(ctx).may_ask and not given.get("dry_run"):
            given |= _answers(call(ctx), given)
        return method(call(ctx).memory, **given)

    parameters = [_CONTEXT, *(_parameter(name, argument) for name, argument in takes.items())]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {it.name: it.annotation for it in parameters}
    command.__doc__ = _HELP.get(words, method.__doc__)
    command.method = method  # type: ignore[attr-defined]
    return command


def _arguments(words: str, method: Any) -> Mapping[str, Argument]:
    """Those of the method's request, unless two commands share a method or one command has two."""
    if words == "forget":
        takes = arguments_of(Forget) | arguments_of(ForgetMany)
        return takes | {"name": takes["name"]._replace(default=None)}
    if words == "review approve":
        return {name: it for name, it in arguments_of(Approve).items() if name != "text"}
    if words == "review edit":
        return arguments_of(Approve) | {"text": arguments_of(Approve)["text"]._replace(default=MISSING)}
    return arguments_of(method.request) if hasattr(method, "request") else {}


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
