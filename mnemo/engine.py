"""The class `Mnemo`: one short method for each verb. Every way in goes through it.

Each method imports its own module, so that a command pays only for what it uses.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import TYPE_CHECKING, Concatenate, TypeVar

from mnemo import requests
from mnemo.arguments import Request
from mnemo.errors import MnemoError, NotFound
from mnemo.runner import Arguments, Reply, Runner, Verb
from mnemo.workspace import Workspace

if TYPE_CHECKING:
    from mnemo.agents.account import Injections
    from mnemo.agents.context import Context
    from mnemo.agents.install import Installation
    from mnemo.agents.offers import Installed
    from mnemo.capture.backfill import Backfilled
    from mnemo.capture.curate_earlier import Curated
    from mnemo.capture.review import ToReview
    from mnemo.capture.usage import Usage
    from mnemo.capture.worker import Drained
    from mnemo.code.history import ShownCommit
    from mnemo.code.learn import Learned
    from mnemo.exchange.exporting import Exported
    from mnemo.exchange.following import Dropped, ListedSources
    from mnemo.exchange.importing import Imported
    from mnemo.exchange.projects import Merged, Projects, ProjectSummary
    from mnemo.exchange.split import Split
    from mnemo.exchange.sync import Synced, SyncStatus
    from mnemo.exchange.tokens import ListedToken, ListedTokens
    from mnemo.health.doctor import Diagnosis
    from mnemo.health.status import HomeStatus
    from mnemo.memory.browse import Conversation, Conversations, Record, Reflected
    from mnemo.memory.conflicts import OpenConflicts
    from mnemo.memory.consolidate import Consolidated
    from mnemo.memory.edit import Confirmed, ForgottenMany
    from mnemo.memory.episodes import Reported
    from mnemo.memory.erase import ErasedFrom
    from mnemo.memory.inbox import Noted
    from mnemo.memory.sharing import Shared
    from mnemo.memory.write import Memorized
    from mnemo.recall.reply import Remembered
    from mnemo.results import Changed
    from mnemo.settings import Settings


Checked = TypeVar("Checked", bound=Request)


def _takes(
    request: Callable[Arguments, Checked],
) -> Callable[[Callable[[Mnemo, Checked], Reply]], Callable[Concatenate[Mnemo, Arguments], Reply]]:
    """Makes a method that is written for a request one that is called with that request's fields."""

    def decorate(method: Callable[[Mnemo, Checked], Reply]) -> Callable[Concatenate[Mnemo, Arguments], Reply]:
        @wraps(method)
        def call(self: Mnemo, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Reply:
            return method(self, request(*arguments, **options))

        # `help` and `inspect.signature` follow `__wrapped__`.
        vars(call).update(request=request, __wrapped__=vars(request)["__init__"])
        return call

    return decorate


class Mnemo(Runner):
    """The memory of one project, run in this process. Both paths default as they do for the command.

    A method returns a frozen dataclass or raises `MnemoError`, and leaves what was degraded in
    `warnings`. Making one is cheap: give each thread its own.
    """

    # Writing

    @_takes(requests.Memorize)
    def memorize(self, asked: requests.Memorize) -> Memorized:
        """Write a fact, rule or decision to long-term memory. To read, use `remember`."""
        from mnemo.memory.write import memorize

        return self.run(memorize, asked)

    @_takes(requests.Note)
    def note(self, asked: requests.Note) -> Noted:
        """Write a passing thought to the inbox. It fades unless it is used."""
        from mnemo.memory.inbox import note

        return self.run(note, asked)

    @_takes(requests.Report)
    def report(self, asked: requests.Report) -> Reported:
        """Save a written account of a conversation, in Markdown."""
        from mnemo.memory.episodes import report

        return self.run(report, asked)

    @_takes(requests.Learn)
    def learn(self, asked: requests.Learn) -> Learned:
        """Index code, text and commit messages for `remember`. Run it again at any time: only what changed is read."""
        from mnemo.memory.inbox import learn

        return self.run(learn, asked)

    @_takes(requests.Consolidate)
    def consolidate(self, asked: requests.Consolidate) -> Consolidated:
        """Promote the inbox, merge and link what is alike, weaken what is unused, and re-embed."""
        from mnemo.memory.consolidate import consolidate

        def judged_first(ws: Workspace) -> Consolidated:
            # A background command may have the variables of another project's agent, and so its gateway.
            if ws.config.curator.provider != "none" and not (
                asked.dry_run or asked.index_only or ws.is_background
            ):
                from mnemo.capture.curator import judge_pairs

                judge_pairs(ws)
            return consolidate(ws, asked)

        return self.run(judged_first)

    # Reading

    @_takes(requests.Remember)
    def remember(self, asked: requests.Remember) -> Remembered:
        """Search notes, memories, conversations, code and commits. This only reads: `memorize` writes."""
        from mnemo.recall.search import remember

        return self.run(remember, asked)

    recall = remember

    @_takes(requests.Reflect)
    def reflect(self, asked: requests.Reflect) -> Reflected:
        """List the inbox, and long-term memories newest first."""
        from mnemo.memory.browse import reflect

        return self.run(reflect, asked)

    @_takes(requests.Show)
    def show(self, asked: requests.Show) -> Record | Conversation | ShownCommit:
        """Show one memory whole, the conversation of a session, or a commit."""
        from mnemo.memory.browse import show

        try:
            return self.run(show, asked)
        except NotFound:
            from mnemo.code import history

            if commit := self.run(history.show, asked.name):
                return commit
            raise

    @_takes(requests.ListEpisodes)
    def episodes(self, asked: requests.ListEpisodes) -> Conversations:
        """List this project's conversations, the latest first."""
        from mnemo.memory.browse import list_episodes

        return self.run(list_episodes, asked)

    def status(self) -> HomeStatus:
        """Show counts, sizes, the model, and what the last consolidation did."""
        from mnemo.health.status import status

        return self.run(status)

    @_takes(requests.Doctor)
    def doctor(self, asked: requests.Doctor) -> Diagnosis:
        """Check the files, indexes, model, hooks and queue. Exits with 1 if a check fails."""
        from mnemo.health.doctor import doctor, without_workspace

        try:
            return self.run_as_found(doctor, repair=asked.repair)
        except MnemoError as error:
            return without_workspace(self.home, error)

    # Changing

    @_takes(requests.Revise)
    def revise(self, asked: requests.Revise) -> Changed:
        """Change a memory's text, type, tags or refs. The earlier version is kept."""
        from mnemo.memory.edit import revise

        return self.run(revise, asked)

    @_takes(requests.Confirm)
    def confirm(self, asked: requests.Confirm) -> Confirmed:
        """Declare stale memories true of the code as it is today. `reflect --stale` lists them."""
        from mnemo.memory.edit import confirm

        return self.run(confirm, asked.name)

    @_takes(requests.ListConflicts)
    def conflicts(self, asked: requests.ListConflicts) -> OpenConflicts:
        """List the memories that a newer one probably replaces, until they are settled."""
        from mnemo.memory.conflicts import conflicts

        return self.run(conflicts, asked)

    @_takes(requests.Settle)
    def settle(self, asked: requests.Settle) -> Changed:
        """End a conflict: keep one memory and retire the others, or let all stand."""
        from mnemo.memory.conflicts import settle

        return self.run(settle, asked)

    @_takes(requests.Forget)
    def forget(self, asked: requests.Forget) -> Changed:
        """Archive a memory or conversation, or destroy it with `purge`."""
        from mnemo.memory.edit import forget
        from mnemo.memory.purge import purge as destroy

        return self.run(_after_queue(destroy) if asked.purge else forget, asked.name, level=asked.level)

    @_takes(requests.ForgetMany)
    def forget_many(self, asked: requests.ForgetMany) -> ForgottenMany:
        """Preview the memories that pass a filter, and archive them with `yes`."""
        from mnemo.memory.edit import forget_many

        return self.run(forget_many, asked)

    @_takes(requests.Named)
    def restore(self, asked: requests.Named) -> Changed:
        """Bring back what was forgotten, superseded, merged or faded."""
        from mnemo.memory.edit import restore

        return self.run(restore, asked.name)

    @_takes(requests.Erase)
    def erase(self, asked: requests.Erase) -> ErasedFrom:
        """Destroy one string, such as a password, wherever it stands in any project. It cannot be undone."""
        from mnemo.memory.erase import erase

        return self.run(_after_queue(erase), asked.text, dry_run=asked.dry_run)

    # Agents

    @_takes(requests.Install)
    def install(self, asked: requests.Install) -> Installed:
        """Give the coding agents on this machine mnemo's hooks, MCP server and skill."""
        from mnemo.agents.offers import install_with_offers

        return self.run(install_with_offers, asked)

    @_takes(requests.Uninstall)
    def uninstall(self, asked: requests.Uninstall) -> Installation:
        """Take mnemo out of the agents' settings. Memories stay."""
        from mnemo.agents.install import uninstall

        return self.run(uninstall, asked)

    @_takes(requests.ShowContext)
    def context(self, asked: requests.ShowContext) -> Context:
        """Show what an agent is told at the start of a conversation."""
        from mnemo.agents.context import context

        return self.run(context, asked.budget)

    @_takes(requests.ListInjections)
    def injections(self, asked: requests.ListInjections) -> Injections:
        """Show what the hooks added to conversations: when, why and at what size."""
        from mnemo.agents.account import injections

        return self.run(injections, asked)

    @_takes(requests.Capture)
    def capture(self, asked: requests.Capture) -> Drained:
        """Store the conversations that hooks have queued, and run the curator if there is one."""
        from mnemo.capture.worker import drain

        return self.run(drain, background=asked.background)

    @_takes(requests.Curate)
    def curate(self, asked: requests.Curate) -> Curated:
        """Have the curator read this project's unread conversations, such as imported ones. It estimates first."""
        from mnemo.capture.curate_earlier import curate_earlier

        return self.run(curate_earlier, asked)

    def review(self) -> ToReview:
        """List what was captured automatically; approve, edit or discard it."""
        from mnemo.capture.review import to_review

        return self.run(to_review)

    @_takes(requests.Approve)
    def approve(self, asked: requests.Approve) -> Changed:
        """Keep what was captured in long-term memory, as it is or with new text, and retire what it supersedes."""
        from mnemo.capture.review import approve

        return self.run(approve, asked)

    @_takes(requests.Named)
    def discard(self, asked: requests.Named) -> Changed:
        """Archive what was captured. It is not captured again."""
        from mnemo.capture.review import discard

        return self.run(discard, asked.name)

    @_takes(requests.ShowUsage)
    def usage(self, asked: requests.ShowUsage) -> Usage:
        """Show the curator's calls, tokens and cost, by day and project."""
        from mnemo.capture.usage import usage

        return self.run(usage, asked.since)

    # Exchange

    @_takes(requests.Import)
    def import_(self, asked: requests.Import) -> Imported | Backfilled:
        """Bring in memories or conversations. Running it again takes in what has changed."""
        if asked.format in requests.HOST_NAMES:
            from mnemo.capture.backfill import backfill

            return self.run(backfill, asked)
        from mnemo.exchange.importing import import_

        return self.run(import_, asked)

    def sources(self) -> ListedSources:
        """List what was imported here, and what is followed."""
        from mnemo.exchange.following import sources

        return self.run(sources)

    @_takes(requests.DropSource)
    def drop_source(self, asked: requests.DropSource) -> Dropped:
        """Undo an import: stop following it, and archive all that it brought."""
        from mnemo.exchange.following import drop

        return self.run(drop, str(asked.path), keep=asked.keep)

    @_takes(requests.Named)
    def share(self, asked: requests.Named) -> Shared:
        """Move a memory into the checkout's `.mnemo/`, to be committed with the code."""
        from mnemo.memory.sharing import share

        return self.run(share, asked.name)

    @_takes(requests.Named)
    def unshare(self, asked: requests.Named) -> Shared:
        """Take a memory out of `.mnemo/`, and keep it as your own."""
        from mnemo.memory.sharing import unshare

        return self.run(unshare, asked.name)

    @_takes(requests.Export)
    def export(self, asked: requests.Export) -> Exported:
        """Write the whole home as an archive, or this project's and the global memories as JSON Lines."""
        from mnemo.exchange.exporting import export

        return self.run(_after_queue(export), asked)

    def sync(self) -> Synced:
        """Merge this home with a git remote, both ways."""
        from mnemo.exchange.sync import sync

        return self.run(sync)

    @_takes(requests.SyncInit)
    def sync_init(self, asked: requests.SyncInit) -> SyncStatus:
        """Choose the remote: an empty private repository, or the one that your other machines use."""
        from mnemo.exchange.sync import init

        return self.run(init, asked.url)

    def sync_status(self) -> SyncStatus:
        """Show the remote, the last sync and how much has changed since."""
        from mnemo.exchange.sync import status

        return self.run(status)

    def projects(self) -> Projects:
        """List the projects. `mnemo projects` does the same."""
        from mnemo.exchange.projects import projects

        return self.run(projects)

    @_takes(requests.RenameProject)
    def rename_project(self, asked: requests.RenameProject) -> ProjectSummary:
        """Change a project's name."""
        from mnemo.exchange.projects import rename

        return self.run(rename, asked.project, asked.name)

    @_takes(requests.MergeProjects)
    def merge_projects(self, asked: requests.MergeProjects) -> Merged:
        """Move everything from SOURCE into TARGET, which then answers in the folders of both."""
        from mnemo.exchange.projects import merge

        return self.run(merge, asked.source, asked.target)

    @_takes(requests.SplitProject)
    def split_project(self, asked: requests.SplitProject) -> Split:
        """Give this checkout a project of its own, with what was written in it. Run it again to move more."""
        from mnemo.exchange.split import split

        return self.run_as_found(split, asked)

    @_takes(requests.CreateToken)
    def create_token(self, asked: requests.CreateToken) -> ListedToken:
        """Make a token. Its secret is shown only this once."""
        from mnemo.exchange.tokens import create

        return self.run(create, asked)

    def tokens(self) -> ListedTokens:
        """List every token, without its secret."""
        from mnemo.exchange.tokens import tokens

        return self.run(tokens)

    @_takes(requests.RevokeToken)
    def revoke_token(self, asked: requests.RevokeToken) -> ListedToken:
        """End a token, on every server at once."""
        from mnemo.exchange.tokens import revoke

        return self.run(revoke, asked.id)

    @property
    def config(self) -> Settings:
        """The `config` commands. They work while the settings are invalid, so that they can repair them."""
        from mnemo.settings import Settings

        def switching() -> AbstractContextManager[None]:
            from mnemo.capture.worker import switching

            return switching(self.workspace)

        return Settings(self.home, self.folder, self.env, switching)


def _after_queue(verb: Verb[Arguments, Reply]) -> Verb[Arguments, Reply]:
    """For a verb that must see every conversation, those still queued included."""
    from mnemo.capture.worker import drain

    def drained(ws: Workspace, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Reply:
        drain(ws, curate=False)
        return verb(ws, *arguments, **options)

    return drained
