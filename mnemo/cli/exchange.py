"""`sync` and `projects`."""

from typing import Annotated, Any

import typer

from mnemo.cli.commands import DryRun
from mnemo.cli.invocation import call
from mnemo.cli.screen import Screen, view
from mnemo.exchange.projects import Merged, Projects, ProjectSummary
from mnemo.exchange.split import Split
from mnemo.exchange.sync import Synced, SyncStatus

app = typer.Typer()
sync = typer.Typer(help="Merge this home with a git remote, both ways.")
projects = typer.Typer(help="List, rename, merge and split projects.")
app.add_typer(sync, name="sync")
app.add_typer(projects, name="projects")

Project = Annotated[str, typer.Argument(help="A project's name or id, or . for this one.")]


@sync.callback(invoke_without_command=True)
def synchronise(ctx: typer.Context) -> Synced | None:
    return None if ctx.invoked_subcommand else call(ctx).memory.sync()


@sync.command()
def init(ctx: typer.Context, url: Annotated[str, typer.Argument(help="A git URL or path.")]) -> SyncStatus:
    """Choose the remote: an empty private repository, or the one that your other machines use."""
    return call(ctx).memory.sync_init(url)


@sync.command()
def status(ctx: typer.Context) -> SyncStatus:
    """Show the remote, the last sync and how much has changed since."""
    return call(ctx).memory.sync_status()


@projects.callback(invoke_without_command=True)
def default(ctx: typer.Context) -> Projects | None:
    return None if ctx.invoked_subcommand else list_(ctx)


@projects.command("list")
def list_(ctx: typer.Context) -> Projects:
    """List the projects. `mnemo projects` does the same."""
    return call(ctx).memory.projects()


@projects.command()
def rename(
    ctx: typer.Context, project: Project, name: Annotated[str, typer.Argument(help="Its new name.")]
) -> ProjectSummary:
    """Change a project's name."""
    return call(ctx).memory.rename_project(project, name)


@projects.command()
def merge(ctx: typer.Context, source: Project, target: Project) -> Merged:
    """Move everything from SOURCE into TARGET, which then answers in the folders of both."""
    return call(ctx).memory.merge_projects(source, target)


@projects.command()
def split(
    ctx: typer.Context,
    names: Annotated[
        list[str] | None, typer.Argument(help="Memories or sessions that belong to this checkout.")
    ] = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", help="Take the memories with this tag. Repeat it for more.")
    ] = None,
    branches: Annotated[
        list[str] | None,
        typer.Option("--branch", help="Take what was written on this branch. Repeat it for more."),
    ] = None,
    leave: Annotated[
        list[str] | None,
        typer.Option(
            "--leave", metavar="NAME", help="A memory or session of the other project's. Repeat it for more."
        ),
    ] = None,
    dry_run: DryRun = False,
) -> Split:
    """Give this checkout a project of its own, with what was written in it. Run it again to move more."""
    return call(ctx).memory.split_project(names, tags=tags, branches=branches, leave=leave, dry_run=dry_run)


@view
def _synced(reply: Synced, screen: Screen) -> None:
    purged = f", purged {reply.purged:,}" if reply.purged else ""
    screen.line(
        (f"Pulled {reply.pulled:,}, pushed {reply.pushed:,}{purged}", "bold"), (f"  {reply.url}", "dim")
    )
    for name in reply.conflicts:
        screen.line(("conflict ", "yellow"), name, indent=2)


@view
def _sync_status(reply: SyncStatus, screen: Screen) -> None:
    if reply.url is None:
        screen.line("No remote. Choose one with `mnemo sync init URL`.")
        return
    screen.line((reply.url, "bold"))
    screen.line(
        f"Last synced {reply.synced_at[:19]}Z." if reply.synced_at else "Not synced yet: run `mnemo sync`."
    )
    screen.line(f"Changed here since: {reply.pending:,}.")


@view
def _projects(reply: Projects, screen: Screen) -> None:
    def row(it: ProjectSummary) -> list[Any]:
        where = next(iter([*it.origins[::-1], *it.paths[::-1]]), "")
        return [
            (it.name, "bold green" if it.current else ""),
            (it.id, "dim"),
            f"{it.memories:,}",
            f"{it.episodes:,}",
            where,
        ]

    if reply.projects:
        screen.table(["name", "id", "memories", "episodes", "where"], map(row, reply.projects))
    else:
        screen.line("No projects yet. One is registered at its first write.")


@view
def _project(reply: ProjectSummary, screen: Screen) -> None:
    _projects(Projects([reply]), screen)


@view
def _split(reply: Split, screen: Screen) -> None:
    if not reply.other:
        return
    verb = "Would move" if reply.dry_run else "Moved"
    screen.line((f"{verb} {reply.moved:,}", "bold"), f" between {reply.other.name} and {reply.project.name}.")
    sides = {reply.project.id: "here", reply.other.id: reply.other.name}
    if reply.records:
        rows = (
            [it.name, sides.get(it.project, it.project), "" if it.certain else ("guess", "yellow"), it.reason]
            for it in sorted(reply.records, key=lambda it: (not it.certain, it.project))
        )
        screen.table(["name", "belongs", "", "why"], rows)
    if not all(it.certain for it in reply.records):
        screen.line("Correct a guess with `mnemo projects split NAME` to take it, or `--leave NAME`.")


@view
def _merged(reply: Merged, screen: Screen) -> None:
    screen.line((f"Moved {reply.moved:,}", "bold"), f" into {reply.project.name}.")
