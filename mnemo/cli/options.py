"""The arguments and flags that several commands share, so that they mean the same in each."""

from typing import Annotated

from typer import Argument, Option

from mnemo.records import Level

Text = Annotated[str, Argument(help="The text, or - to read it from stdin.")]
Name = Annotated[str, Argument(help="A memory's name, id, or a unique part of either.")]
Global = Annotated[bool, Option("--global", help="The global level, shared by all projects.")]
DryRun = Annotated[bool, Option("--dry-run", help="Report what would be done, and change nothing.")]

Type = Annotated[str | None, Option("--type", "-t", help="user, feedback, project or reference.")]
Tags = Annotated[list[str] | None, Option("--tag", help="A tag. Repeat it for more.")]
Refs = Annotated[
    list[str] | None,
    Option("--ref", help="A memory, a session, PATH, PATH:START:END or PATH::Symbol. Repeat it for more."),
]

OnlyTypes = Annotated[list[str] | None, Option("--type", "-t", help="Only this type. Repeat it for more.")]
OnlyTags = Annotated[list[str] | None, Option("--tag", help="Only with this tag. Repeat it to require more.")]
OnlyBranch = Annotated[str | None, Option("--branch", help="Only what was written on this git branch.")]
Since = Annotated[str | None, Option("--since", metavar="DATE", help="Only from this date on.")]
Until = Annotated[str | None, Option("--until", metavar="DATE", help="Only up to and including this date.")]
Archived = Annotated[bool, Option("--archived", help="List what is archived instead.")]
Page = Annotated[int | None, Option("--limit", help="At most this many; 50 by default, 0 for all.")]
Offset = Annotated[int, Option("--offset", help="Skip this many first.")]


def level(is_global: bool) -> Level:
    return "global" if is_global else "project"
