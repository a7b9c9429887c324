"""The arguments and flags that several commands share, so that they mean the same in each."""

from typing import Annotated

from typer import Argument, Option

from mnemo.records import Level

Text = Annotated[str, Argument(help="The text, or - to read it from stdin.")]
Name = Annotated[str, Argument(help="A memory's name, id, or a unique part of either.")]
Global = Annotated[bool, Option("--global", help="The global level, shared by all projects.")]
DryRun = Annotated[bool, Option("--dry-run", help="Report what would be done, and change nothing.")]

Since = Annotated[str | None, Option("--since", metavar="DATE", help="Only from this date on.")]


def level(is_global: bool) -> Level:
    return "global" if is_global else "project"
