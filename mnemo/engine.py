"""The class `Mnemo`: one short method for each verb. Every way in goes through it.

Each method imports its own module, so that a command pays only for what it uses.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from mnemo.errors import MnemoError
from mnemo.runner import Arguments, PathLike, Reply, Runner, Verb
from mnemo.workspace import Workspace

if TYPE_CHECKING:
    from mnemo.agents.backfill import Backfilled
    from mnemo.agents.context import Context
    from mnemo.agents.install import Installation
    from mnemo.agents.review import Pending
    from mnemo.agents.usage import Usage
    from mnemo.agents.worker import Drained
    from mnemo.code.learn import Learned
    from mnemo.cognition.consolidation import Consolidated
    from mnemo.cognition.editing import Changed
    from mnemo.cognition.episodes import Reported
    from mnemo.cognition.forgetting import ForgottenMany
    from mnemo.cognition.inbox import Noted
    from mnemo.cognition.reflection import Conversation, Conversations, Record, Reflected
    from mnemo.cognition.status import HomeStatus
    from mnemo.cognition.writing import Memorized
    from mnemo.dates import DateLike
    from mnemo.exchange.exporting import Exported
    from mnemo.exchange.importing import Imported
    from mnemo.exchange.projects import Merged, Projects, ProjectSummary
    from mnemo.exchange.splitting import Split
    from mnemo.exchange.sync import Synced, SyncStatus
    from mnemo.exchange.tokens import ListedToken, ListedTokens
    from mnemo.health.doctor import Diagnosis
    from mnemo.recall.remember import Remembered
    from mnemo.records import Filter, Level
    from mnemo.settings import Settings

Strings = str | Iterable[str] | None

TRANSCRIPT_FORMATS = ("claude", "codex", "gemini", "cursor", "copilot")


class Mnemo(Runner):
    """The memory of one project, run in this process. Both paths default as they do for the command.

    A method returns a frozen dataclass or raises `MnemoError`, and leaves what was degraded in
    `warnings`. Making one is cheap: give each thread its own.
    """

    # Writing

    def memorize(
        self,
        text: str,
        *,
        type: str | None = None,
        name: str | None = None,
        level: Level = "project",
        tags: Strings = None,
        refs: Strings = None,
        supersedes: Strings = None,
        at: DateLike | None = None,
    ) -> Memorized:
        """Write to long-term memory."""
        from mnemo.cognition.writing import memorize

        lists = {"tags": _list(tags), "refs": _list(refs), "supersedes": _list(supersedes)}
        return self.run(memorize, text, type=type, name=name, level=level, at=at, **lists)

    def note(
        self,
        text: str,
        *,
        type: str | None = None,
        attention: float | None = None,
        level: Level = "project",
        tags: Strings = None,
    ) -> Noted:
        """Write to the inbox."""
        from mnemo.cognition.inbox import note

        return self.run(note, text, type=type, attention=attention, level=level, tags=_list(tags))

    def report(
        self, session: str, text: str, *, title: str | None = None, branch: str | None = None
    ) -> Reported:
        """Save a written account of a conversation."""
        from mnemo.cognition.episodes import report

        return self.run(report, session, text, title=title, branch=branch)

    def learn(
        self,
        path: PathLike | None = None,
        *,
        attend: Strings = None,
        capacity: int | None = None,
        vectors: bool = True,
        refresh: bool = False,
    ) -> Learned:
        """Index the checkout, or a part of it, and offer the inbox cues for its central definitions."""
        from mnemo.code.learn import relearn
        from mnemo.cognition.learning import learn

        if refresh:
            return self.run(relearn)
        return self.run(
            learn, Path(path) if path else None, attend=_list(attend), capacity=capacity, vectors=vectors
        )

    def consolidate(
        self, *, dry_run: bool = False, at: DateLike | None = None, index_only: bool = False
    ) -> Consolidated:
        """Promote, merge, link, decay and re-embed, as though it were the date `at`."""
        from mnemo.cognition.consolidation import consolidate

        return self.run(consolidate, dry_run=dry_run, at=at, index_only=index_only)

    # Reading

    def remember(
        self,
        cue: str = "",
        *,
        limit: int = 10,
        offset: int = 0,
        budget: int | None = None,
        level: str = "both",
        kinds: Strings = None,
        min_score: float | None = None,
        types: Strings = None,
        tags: Strings = None,
        branch: str | None = None,
        since: DateLike | None = None,
        until: DateLike | None = None,
        paths: Strings = None,
        languages: Strings = None,
        file: str | None = None,
        all_projects: bool = False,
        explain: bool = False,
        deep: bool = False,
        reinforce: bool = True,
    ) -> Remembered:
        """Search notes, memories, conversations and code."""
        from mnemo.recall.remember import remember

        return self.run(
            remember,
            cue,
            limit=limit,
            offset=offset,
            budget=budget,
            level=level,
            kinds=_list(kinds) or None,
            min_score=min_score,
            where=_filter(types, tags, branch, since, until),
            paths=_list(paths),
            languages=_list(languages),
            file=file,
            all_projects=all_projects,
            explain=explain,
            deep=deep,
            reinforce=reinforce,
        )

    recall = remember

    def reflect(
        self,
        *,
        all: bool = False,
        level: str = "project",
        types: Strings = None,
        tags: Strings = None,
        branch: str | None = None,
        since: DateLike | None = None,
        until: DateLike | None = None,
        archived: bool = False,
        stale: bool = False,
        topics: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> Reflected:
        """List the inbox and long-term memories."""
        from mnemo.cognition.reflection import reflect

        where = _filter(types, tags, branch, since, until)
        views = {"everything": all, "archived": archived, "stale": stale, "topics": topics}
        return self.run(reflect, where, level=level, limit=limit, offset=offset, **views)

    def show(self, name: str, *, history: bool = False) -> Record | Conversation:
        """One memory or conversation, whole."""
        from mnemo.cognition.reflection import show

        return self.run(show, name, history=history)

    def episodes(
        self,
        *,
        branch: str | None = None,
        since: DateLike | None = None,
        until: DateLike | None = None,
        archived: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> Conversations:
        """List conversations, the latest first."""
        from mnemo.cognition.reflection import list_episodes

        where = _filter(None, None, branch, since, until)
        return self.run(list_episodes, where, archived=archived, limit=limit, offset=offset)

    def status(self) -> HomeStatus:
        """Counts, sizes, the model, and what the last consolidation did."""
        from mnemo.cognition.status import status

        return self.run(status)

    def doctor(self, *, repair: bool = False) -> Diagnosis:
        """Check the home, and with `repair` rebuild all that is derived."""
        from mnemo.health.doctor import doctor, without_workspace

        try:
            return self.run_as_found(doctor, repair=repair)
        except MnemoError as error:
            return without_workspace(self.home, error)

    # Changing

    def revise(
        self,
        name: str,
        text: str | None = None,
        *,
        append: str | None = None,
        type: str | None = None,
        tags: Strings = None,
        refs: Strings = None,
    ) -> Changed:
        """Change a memory's text, type or tags, or add refs. The earlier version is kept."""
        from mnemo.cognition.editing import revise

        new_tags = None if tags is None else _list(tags)
        return self.run(revise, name, text, append=append, type=type, tags=new_tags, refs=_list(refs))

    def confirm(self, name: str) -> Changed:
        """Declare a memory true of the code as it is today."""
        from mnemo.cognition.editing import confirm

        return self.run(confirm, name)

    def settle(self, keep: str, other: str, *, both: bool = False) -> Changed:
        """End a conflict: `keep` supersedes `other`, unless `both` stand."""
        from mnemo.cognition.editing import settle

        return self.run(settle, keep, other, both=both)

    def forget(self, name: str, *, purge: bool = False, level: str = "both") -> Changed:
        """Archive a memory or conversation, or destroy it with `purge`."""
        from mnemo.cognition.forgetting import forget
        from mnemo.cognition.purge import purge as destroy

        return self.run(_after_queue(destroy) if purge else forget, name, level=level)

    def forget_many(
        self,
        *,
        types: Strings = None,
        tags: Strings = None,
        branch: str | None = None,
        since: DateLike | None = None,
        until: DateLike | None = None,
        level: str = "project",
        project: str | None = None,
        yes: bool = False,
    ) -> ForgottenMany:
        """Preview the memories that pass a filter, and archive them with `yes`."""
        from mnemo.cognition.forgetting import forget_many

        where = _filter(types, tags, branch, since, until)
        return self.run(forget_many, where, level=level, project=project, apply=yes)

    def restore(self, name: str) -> Changed:
        """Bring back what was forgotten, superseded, merged or faded."""
        from mnemo.cognition.forgetting import restore

        return self.run(restore, name)

    # Agents

    def install(self, targets: Strings = None, *, dry_run: bool = False) -> Installation:
        from mnemo.agents.install import install

        return self.run(install, _list(targets), dry_run)

    def uninstall(self, targets: Strings = None, *, dry_run: bool = False) -> Installation:
        from mnemo.agents.install import uninstall

        return self.run(uninstall, _list(targets), dry_run)

    def context(self, budget: int | None = None) -> Context:
        """What an agent is told at the start of a conversation."""
        from mnemo.agents.context import context

        return self.run(context, budget)

    def capture(self, *, background: bool = False) -> Drained:
        """Work off the queue of conversations."""
        from mnemo.agents.queue import drain

        return self.run(drain, background=background)

    def review(self) -> Pending:
        """What was captured automatically and is not yet confirmed."""
        from mnemo.agents.review import pending

        return self.run(pending)

    def approve(self, name: str, text: str | None = None) -> Changed:
        """Confirm what was captured, as it is or with new text."""
        from mnemo.agents.review import approve

        return self.run(approve, name, text)

    def discard(self, name: str) -> Changed:
        """Archive what was captured, for good: it is not captured again."""
        from mnemo.agents.review import discard

        return self.run(discard, name)

    def usage(self, since: DateLike | None = None) -> Usage:
        """The curator's calls, tokens and cost."""
        from mnemo.agents.usage import usage

        return self.run(usage, since)

    # Exchange

    def import_(
        self,
        path: PathLike | None = None,
        *,
        format: str = "memories",
        level: Level = "project",
        dry_run: bool = False,
        of: str | None = None,
    ) -> Imported | Backfilled:
        if format in TRANSCRIPT_FORMATS:
            from mnemo.agents.backfill import backfill

            return self.run(backfill, format, Path(path) if path else None, dry_run=dry_run)
        from mnemo.exchange.importing import import_

        return self.run(import_, path, format=format, level=level, dry_run=dry_run, of=of)

    def export(
        self,
        path: PathLike,
        *,
        format: str | None = None,
        level: str = "both",
        types: Strings = None,
        tags: Strings = None,
        branch: str | None = None,
        since: DateLike | None = None,
        until: DateLike | None = None,
        archived: bool = False,
    ) -> Exported:
        from mnemo.exchange.exporting import export

        where = _filter(types, tags, branch, since, until, archived=archived)
        return self.run(_after_queue(export), path, format=format, level=level, where=where)

    def sync(self) -> Synced:
        from mnemo.exchange.sync import sync

        return self.run(sync)

    def sync_init(self, url: str) -> SyncStatus:
        from mnemo.exchange.sync import init

        return self.run(init, url)

    def sync_status(self) -> SyncStatus:
        from mnemo.exchange.sync import status

        return self.run(status)

    def projects(self) -> Projects:
        """List the known projects."""
        from mnemo.exchange.projects import projects

        return self.run(projects)

    def rename_project(self, project: str, name: str) -> ProjectSummary:
        from mnemo.exchange.projects import rename

        return self.run(rename, project, name)

    def merge_projects(self, source: str, target: str) -> Merged:
        from mnemo.exchange.projects import merge

        return self.run(merge, source, target)

    def split_project(
        self,
        names: Strings = None,
        *,
        tags: Strings = None,
        branches: Strings = None,
        leave: Strings = None,
        dry_run: bool = False,
    ) -> Split:
        """Give this checkout a project of its own, with what was written in it and what is named."""
        from mnemo.exchange.splitting import Choice, split

        choice = Choice(*(tuple(_list(it)) for it in (names, tags, branches, leave)))
        return self.run_as_found(split, choice, dry_run=dry_run)

    def create_token(
        self, user: str | None = None, *, projects: Strings = None, read_only: bool = False
    ) -> ListedToken:
        """Make a token for `mnemo serve` on a shared database."""
        from mnemo.exchange.tokens import create

        return self.run(create, user, _list(projects), read_only=read_only)

    def tokens(self) -> ListedTokens:
        from mnemo.exchange.tokens import tokens

        return self.run(tokens)

    def revoke_token(self, id: str) -> ListedToken:
        from mnemo.exchange.tokens import revoke

        return self.run(revoke, id)

    @property
    def config(self) -> Settings:
        """The `config` commands. They work while the settings are invalid, so that they can repair them."""
        from mnemo.settings import Settings

        def switching() -> AbstractContextManager[None]:
            from mnemo.agents.worker import switching

            return switching(self.workspace)

        return Settings(self.home, self.folder, self.env, switching)


def _after_queue(verb: Verb[Arguments, Reply]) -> Verb[Arguments, Reply]:
    """For a verb that must see every conversation, those still queued included."""
    from mnemo.agents.queue import drain

    def drained(ws: Workspace, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Reply:
        drain(ws, curate=False)
        return verb(ws, *arguments, **options)

    return drained


def _list(values: Strings) -> list[str]:
    return [values] if isinstance(values, str) else list(values or ())


def _filter(
    types: Strings,
    tags: Strings,
    branch: str | None,
    since: DateLike | None,
    until: DateLike | None,
    *,
    archived: bool = False,
) -> Filter:
    from mnemo import dates
    from mnemo.records import Filter, memory_type

    return Filter(
        statuses=("inbox", "active", "archived") if archived else ("inbox", "active"),
        types=tuple(map(memory_type, _list(types))),
        tags=tuple(" ".join(tag.split()) for tag in _list(tags)),
        branch=branch,
        since=None if since is None else dates.parse_date(since),
        until=None if until is None else dates.parse_date(until, end_of_day=True),
    )
