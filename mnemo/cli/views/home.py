"""The home as a whole: its state, its projects, and what moves in and out of it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.filesize import decimal

from mnemo.cli.screen import Part, Screen, view

if TYPE_CHECKING:
    from mnemo.exchange.exporting import Exported
    from mnemo.exchange.following import Dropped, ListedSources
    from mnemo.exchange.importing import Imported
    from mnemo.exchange.projects import Merged, Projects, ProjectSummary
    from mnemo.exchange.split import Split
    from mnemo.exchange.sync import Synced, SyncStatus
    from mnemo.exchange.tokens import ListedToken, ListedTokens
    from mnemo.health.doctor import Diagnosis
    from mnemo.health.status import HomeStatus, LevelStatus

_SKIPS_SHOWN = 20
_STYLES = {"ok": "green", "notice": "yellow", "failed": "bold red"}


@view
def _status(reply: HomeStatus, screen: Screen) -> None:
    screen.line((reply.project, "bold"), (f"  {reply.root}", "dim"))
    screen.table(
        ["level", "inbox", "memories", "archived", "episodes", "size", "last consolidation"],
        [_level_row(name, level) for name, level in reply.levels.items()],
    )
    code = reply.code
    pending = code.pending + sum(level.pending_vectors for level in reply.levels.values())
    learned = f"{code.files:,} files in {code.chunks:,} chunks, and {code.commits:,} commits"
    screen.line(("code   ", "dim"), learned if code.files else "not learned")
    screen.line(("model  ", "dim"), reply.model or "none", f"; {pending:,} vectors pending" * bool(pending))
    screen.line(("home   ", "dim"), f"{reply.home} ({reply.backend}); cache {decimal(reply.cache_bytes)}")
    for failure in reply.failures:
        screen.line((f"{failure.task} has failed since {failure.since[:10]}: ", "yellow"), failure.message)


def _level_row(name: str, level: LevelStatus) -> list[str]:
    last = dict(level.last_consolidation or {})
    when = last.pop("at", "never")[:10]
    did = "".join(f", {count:,} {step}" for step, count in last.items() if count)
    counts = (level.inbox, level.memories, level.archived, level.episodes)
    return [name, *(f"{count:,}" for count in counts), decimal(level.bytes), when + did]


@view
def _diagnosis(reply: Diagnosis, screen: Screen) -> None:
    for done in reply.repaired:
        screen.line(done)
    rows: list[list[Part]] = [
        [(c.status, _STYLES[c.status]), c.name, f"{c.detail}\n{c.remedy}" if c.remedy else c.detail]
        for c in reply.checks
    ]
    screen.table(["", "", ""], rows)


@view
def _imported(reply: Imported, screen: Screen) -> None:
    verb = "Would import" if reply.dry_run else "Imported"
    counts = {"revised": reply.revised, "archived": reply.archived}
    changes = "".join(f", {what} {count:,}" for what, count in counts.items() if count)
    screen.line((f"{verb} {reply.imported:,}", "bold"), changes, f", skipped {len(reply.skipped):,}.")
    if reply.followed and not reply.dry_run:
        screen.line(("It is followed. To stop: mnemo sources drop PATH --keep", "dim"))
    # What was stored before is the usual case, and would hide the rest.
    for skipped in sorted(reply.skipped, key=lambda it: "already" in it.reason)[:_SKIPS_SHOWN]:
        screen.line((f"{skipped.file}:{skipped.line} ", "dim"), skipped.reason, indent=2)
    if len(reply.skipped) > _SKIPS_SHOWN:
        screen.line(("--json lists them all.", "dim"), indent=2)


@view
def _sources(reply: ListedSources, screen: Screen) -> None:
    if not reply.sources:
        screen.line("Nothing has been imported here. Try: mnemo import AGENTS.md --follow")
        return
    rows = (
        [
            it.path,
            it.host or it.format,
            it.level,
            "followed" * it.followed,
            f"{it.memories:,}",
            f"{it.conversations:,}",
            it.read_at[:10],
        ]
        for it in reply.sources
    )
    screen.table(["source", "from", "level", "", "memories", "episodes", "read"], rows)


@view
def _dropped(reply: Dropped, screen: Screen) -> None:
    screen.line((f"Archived {reply.archived:,}", "bold"), f" from {reply.path}, and kept {reply.kept:,}.")
    if reply.archived:
        screen.line(("Importing it again brings them back.", "dim"))


@view
def _exported(reply: Exported, screen: Screen) -> None:
    screen.line((f"Exported {reply.exported:,}", "bold"), f" to {reply.path} ", (f"({reply.format})", "dim"))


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
    if reply.projects:
        _project_table(reply.projects, screen)
    else:
        screen.line("No projects yet. One is registered at its first write.")


@view
def _project(reply: ProjectSummary, screen: Screen) -> None:
    _project_table([reply], screen)


def _project_table(projects: list[ProjectSummary], screen: Screen) -> None:
    def row(it: ProjectSummary) -> list[Part]:
        where = next(iter([*it.origins[::-1], *it.paths[::-1]]), "")
        name = it.name, "bold green" if it.current else ""
        return [name, (it.id, "dim"), f"{it.memories:,}", f"{it.episodes:,}", where]

    screen.table(["name", "id", "memories", "episodes", "where"], map(row, projects))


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


@view
def _token(reply: ListedToken, screen: Screen) -> None:
    if reply.token:
        screen.line(f"Token {reply.id} for {reply.user}: {_access(reply)} in {', '.join(reply.projects)}.")
        screen.line((reply.token, "bold"))
        screen.line(("Copy it now. Only its hash is stored.", "dim"))
    else:
        screen.line(f"Revoked token {reply.id} of {reply.user}.")


@view
def _tokens(reply: ListedTokens, screen: Screen) -> None:
    if not reply.tokens:
        screen.line("No tokens. ", ("Make one with `mnemo token create USER`.", "dim"))
        return
    rows = ([it.id, it.user, _access(it), it.created_at[:10], ", ".join(it.projects)] for it in reply.tokens)
    screen.table(["id", "user", "access", "created", "projects"], rows)


def _access(listed: ListedToken) -> str:
    return "revoked" if listed.revoked_at else "read-only" if listed.read_only else "read-write"
