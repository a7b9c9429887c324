"""`config init`, `show`, `get`, `set`, `unset` and `path`."""

import json
from collections.abc import Callable
from typing import Annotated, TypeVar

import typer

from mnemo.cli.invocation import call
from mnemo.cli.screen import Screen, view
from mnemo.settings import ConfigFile, Setting, Settings, Shown

app = typer.Typer()
config = typer.Typer(help="Read and change the settings.")
app.add_typer(config, name="config")

Key = Annotated[str, typer.Argument(help="A setting, such as recall.budget.")]
ForProject = Annotated[bool, typer.Option("--project", help="This project's settings, not the home's.")]
Reply = TypeVar("Reply")


@config.callback(invoke_without_command=True)
def default(ctx: typer.Context) -> Shown | None:
    return None if ctx.invoked_subcommand else show(ctx)


@config.command()
def init(
    ctx: typer.Context,
    project: ForProject = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file, keeping it as .bak.")] = False,
) -> ConfigFile:
    """Write a settings file that explains every key."""
    return _run(ctx, lambda settings: settings.init(project=project, force=force))


@config.command()
def show(ctx: typer.Context) -> Shown:
    """Show the settings in force here, and where each comes from."""
    return _run(ctx, Settings.show)


@config.command()
def get(ctx: typer.Context, key: Key) -> Setting:
    """Show one setting, or one section."""
    return _run(ctx, lambda settings: settings.get(key))


@config.command("set", context_settings={"ignore_unknown_options": True})
def set_(
    ctx: typer.Context,
    key: Key,
    value: Annotated[str, typer.Argument(help="Its value. Write a list as a,b or in TOML.")],
    project: ForProject = False,
) -> Setting:
    """Change a setting. The file keeps its comments."""
    return _run(ctx, lambda settings: settings.set(key, value, project=project))


@config.command()
def unset(ctx: typer.Context, key: Key, project: ForProject = False) -> Setting:
    """Remove a setting from the file, so that it is inherited."""
    return _run(ctx, lambda settings: settings.unset(key, project=project))


@config.command()
def path(ctx: typer.Context, project: ForProject = False) -> ConfigFile:
    """Show where the settings file is."""
    return _run(ctx, lambda settings: settings.path(project=project))


def _run(ctx: typer.Context, verb: Callable[[Settings], Reply]) -> Reply:
    settings = call(ctx).memory.config
    call(ctx).memory.warnings = settings.warnings
    return verb(settings)


@view
def _file(file: ConfigFile, screen: Screen) -> None:
    notes = {True: "  written", False: "  already there", None: "" if file.exists else "  not made yet"}
    screen.line(file.path, (notes[file.created], "dim"))


@view
def _setting(setting: Setting, screen: Screen) -> None:
    screen.line(f"{setting.key} = ", (json.dumps(setting.value), "bold"), (f"  # {setting.source}", "dim"))


@view
def _shown(shown: Shown, screen: Screen) -> None:
    for section, table in shown.config.items():
        screen.line((f"[{section}]", "bold"))
        for name, value in table.items():
            source = shown.sources.get(f"{section}.{name}")
            screen.line(f"{name} = {json.dumps(value)}", (f"  # {source}" if source else "", "yellow"))
