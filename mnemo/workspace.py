"""What a verb works with: one project, its settings, its stores and the model."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from mnemo import dates
from mnemo.checkout import Checkout, NoCheckout
from mnemo.config.keys import Config
from mnemo.config.load import load_config
from mnemo.embedding import open_embedder
from mnemo.embedding.protocol import Embedder, Progress, Vectors
from mnemo.errors import Ambiguous, Forbidden, ModelUnavailable, NotFound
from mnemo.folders import expanded, user_folder
from mnemo.project import Project, checkouts_of, find_checkout, identify, named, strays, with_first_commit
from mnemo.records import CHECKOUT, GLOBAL, SHARED_FOLDER, Change, Level, Memory, Use, derived_id
from mnemo.redact import redact
from mnemo.storage.backend import Backend, SearchIndex, Store
from mnemo.storage.choose import open_backend, open_local, user_in_store
from mnemo.storage.deletions import Erased
from mnemo.storage.home import Home

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")

BATCH = 1000
"""Of records that are written under one lock."""
BACKGROUND = "MNEMO_BACKGROUND"
"""The variable that holds a background command's own words."""


def checkout_mark(clone: str | None) -> str:
    """How the journal names a checkout. It tells nothing of the machine."""
    return derived_id(clone)[:12] if clone else ""


class Workspace:
    """Made for one call of one verb. Backends and models are shared by the process, so this is cheap.

    Nothing below reads `os.environ` or the working directory: one process serves many callers.
    """

    def __init__(
        self,
        home: Path,
        folder: Path,
        env: Mapping[str, str],
        *,
        via: str = "python",
        progress: Progress | None = None,
        user: str | None = None,
        remote: bool = False,
        project: Project | None = None,
        start: Callable[..., None] = lambda *_: None,
        follow: Callable[["Workspace"], None] = lambda _: None,
    ) -> None:
        """`project` is the one around `folder`, unless it is given.

        `start` is how `ask_for` is answered, and `follow` takes in what has changed in the sources.
        """
        self.folder = folder
        self.env = env
        self.remote = remote
        """The caller is on another machine. They get a checkout with no files, and no word of this machine."""
        self.is_on_this_machine = not remote
        """Also true of whoever started a server in this checkout, who sees its shared memories and sources."""
        self.follows = True
        """Whether the sources are still to be looked at, which happens when the stores are first asked for."""
        self.progress: Progress = progress or (lambda _task, _done, _total: None)
        self.warnings: list[str] = []
        self._via = via
        self._start = start
        self._follow = follow
        self._given_user = user
        self._stores: dict[str, Store] = {}
        self._ahead: dict[object, Future[Vectors]] = {}
        self._answers: dict[tuple[object, ...], Any] = {}

        self._machine, _ = load_config(home, None, env)
        self._open(home, self._machine, user, project)
        self.config, notices = load_config(home, (self.project, self.checkout.root), env)
        if self.config.storage != self._machine.storage:
            self._open(home, self.config, user, project)
        self.warn(*notices)

    def _open(self, home: Path, config: Config, user: str | None, project: Project | None) -> None:
        self.home = Home(home, expanded(config.storage.root, self.env))
        self.user = user or user_in_store(config, self.env, self.warn)
        self.backend: Backend = open_backend(self.home, config, self.env, self.user)
        known = self.backend.projects()
        # A server tells which project it serves from its own checkout, which its callers never get.
        self._found = find_checkout(self.folder, known, self.env)
        self.project: Project = project or identify(self._found, known)
        self.checkout: Checkout = NoCheckout(self._found.root) if self.remote else self._found
        self._registered = self.project in known

    @property
    def actor(self) -> str:
        """Who is acting, by which way in and in which of the project's checkouts, for the journal."""
        is_its_own = self.checkout.clone in self.project.aliases
        return self.actor_in(checkout_mark(self.checkout.clone) if is_its_own else "")

    def actor_in(self, mark: str) -> str:
        return f"{self.user} ({self._via})" + (mark and f" @{mark}")

    def record_repeat(self, store: Store, id: str) -> None:
        """A text that is written again belongs to this checkout too, should the project ever be split."""
        if store.scope == self.project.id and len(self.project.known_as("clone")) > 1:
            change = Change(dates.now(), self.actor, "repeat", id)
            if change.checkout not in (it.checkout for it in store.journal(id)):
                store.add_history([], [change])

    def record_use(
        self, memories: Iterable[Memory], kind: Literal["recalled", "matched"] = "recalled"
    ) -> None:
        """That these came up together, in each one's own store."""
        by_scope: dict[str, dict[str, None]] = {}
        for memory in memories:
            by_scope.setdefault(memory.scope, {})[memory.id] = None
        for scope, ids in by_scope.items():
            self.store(scope).record_use(Use(dates.now(), tuple(ids), kind))

    def batches(self, task: str, items: Sequence[T], size: int = BATCH) -> Iterator[Sequence[T]]:
        """The items in batches, with progress shown where there are several."""
        for start in range(0, len(items), size):
            yield items[start : start + size]
            if len(items) > size:
                self.progress(task, min(start + size, len(items)), len(items))

    def strays(self) -> tuple[Project, list[Checkout]] | None:
        """A project of this checkout's, with those of its checkouts that no longer belong in it."""
        known = self.backend.projects() if self.checkout.is_git else []
        for project in known:
            is_near = project.id == self.project.id or self.checkout.clone in project.aliases
            if is_near and (found := strays(project, checkouts_of(project, self.checkout), known)):
                return project, found
        return None

    def elsewhere(self, folder: Path, project: Project | None = None) -> "Workspace":
        """The same home and caller, in another folder, which may be gone. Warnings stay in one list."""
        other = Workspace(
            self.home.path,
            folder,
            self.env,
            via=self._via,
            progress=self.progress,
            user=self._given_user,
            remote=self.remote,
            project=project,
            start=self._start,
            follow=self._follow,
        )
        self.warn(*other.warnings)
        other.warnings = self.warnings
        return other

    def require_local(self) -> None:
        """Refuse a remote caller. Every verb that needs this machine's disk starts here."""
        if self.remote:
            raise Forbidden(
                "A server cannot see your checkout, and does not open its own disk to a caller.",
                "Run the command in your checkout, or on the server.",
            )

    def path(self, typed: str | os.PathLike[str]) -> Path:
        """A path as the caller means it: from their working folder, or from their own after `~`."""
        return Path(os.path.normpath(self.folder / expanded(os.fspath(typed), self.env)))

    def once(self, function: Callable[..., T], *arguments: object) -> T:
        """`function(self, *arguments)`, remembered for the rest of this call."""
        key = function, *arguments
        if key not in self._answers:
            self._answers[key] = function(self, *arguments)
        return cast(T, self._answers[key])

    def ask_for(self, *command: str) -> None:
        """Have `mnemo COMMAND` run for this project in the background, unless this is that very command."""
        if self.env.get(BACKGROUND) != " ".join(command):
            self._start(self, *command)

    @property
    def is_background(self) -> bool:
        """Whether mnemo started this command itself."""
        return BACKGROUND in self.env

    def warn(self, *warnings: str) -> None:
        self.warnings.extend(warning for warning in dict.fromkeys(warnings) if warning not in self.warnings)

    def redact(self, text: str, *, quietly: bool = False) -> str:
        """The text without its secrets. Unless `quietly`, the reply says when there were any."""
        clean, kinds = redact(text, personal=self.config.redaction.personal)
        if kinds and not quietly:
            self.warn(f"Secrets were redacted: {', '.join(kinds)}.")
        if (rest := self.erased.text(clean)) == clean:
            return clean
        if not quietly:
            self.warn("A string that was erased with `mnemo erase` was left out.")
        # Once more, as the store would: a mark may now stand where a secret is expected.
        return redact(rest, personal=self.config.redaction.personal)[0]

    @cached_property
    def erased(self) -> Erased:
        """The strings that `erase` has barred, at every level."""
        return Erased(self.backend.store(GLOBAL, self.settings(GLOBAL)).deletions())

    def reread_erased(self) -> None:
        self.__dict__.pop("erased", None)

    def settings(self, scope: str) -> Config:
        """Those that govern a store. A repository's file and a project's table reach only that project."""
        if scope in (self.project.id, self.shared_scope):
            return self.config
        other = None if scope == GLOBAL else next((p for p in self.backend.projects() if p.id == scope), None)
        return load_config(self.home.path, (other, self.home.path), self.env)[0] if other else self._machine

    def store(self, scope: str) -> Store:
        """A store, with hand edits and other processes' writes taken in."""
        if scope not in self._stores:
            backend = open_local(self.home) if scope.startswith(CHECKOUT) else self.backend
            store = backend.store(scope, self.settings(scope))
            self.warn(*store.refresh())
            self._stores[scope] = store
            if store.sweep_is_due():
                self.ask_for("consolidate", "--index-only")
        return self._stores[scope]

    def stores(self, level: Level | str = "both", *, shared: bool = True) -> list[Store]:
        """The stores of a level, the project's first. That of the checkout is among them if it has one."""
        if self.follows and self.is_on_this_machine:
            self.follows = False
            self._follow(self)
        project = [
            self.project.id,
            *(it for it in [self.shared_scope] if shared and it and it in self._stores),
        ]
        scopes = {"project": project, "global": [GLOBAL], "both": [*project, GLOBAL]}
        return [self.store(scope) for scope in scopes[level]]

    @cached_property
    def shared_scope(self) -> str | None:
        """That of this checkout's shared memories, which stays when it moves. None where it can have none."""
        found, folder = self._found, os.path.join(self._found.root, SHARED_FOLDER)
        homes = (self.home.path, self.home.root, os.path.join(user_folder(self.env), SHARED_FOLDER))
        if not (self.is_on_this_machine and self.config.sources.shared):
            return None
        if any(f"{home}{os.sep}".startswith(folder + os.sep) for home in homes) or os.path.isfile(
            f"{folder}/format"
        ):
            return None
        worktree = os.path.relpath(found.git_folder, found.common_folder) if found.git_folder else ""
        return CHECKOUT + derived_id(found.clone or str(found.root), worktree)[:12]

    def is_here(self, scope: str) -> bool:
        """Whether that store's refs lead into this checkout."""
        return scope in (self.project.id, self.shared_scope, GLOBAL)

    def store_to_write(self, level: Level) -> Store:
        if level == "project":
            self.register_project()
        return self.stores(level)[0]

    def project_named(self, name: str) -> Project:
        """The known project with this id, or else this name. `.` is the one around the working folder."""
        if name in (".", self.project.id):
            return self.project
        found = named(name, self.backend.projects())
        if len(found) > 1:
            raise Ambiguous(f"{name!r} names {', '.join(p.id for p in found)}.", "Give the project's id.")
        if not found:
            raise NotFound(f"No project is named {name!r}.", "List them with `mnemo projects`.")
        return found[0]

    def register_project(self) -> None:
        """Record the project, and any new name that it now goes by."""
        if not self._registered:
            self.backend.save_project(with_first_commit(self.project, self._found))
            self._registered = True

    @cached_property
    def embedder(self) -> Embedder | None:
        """None for keyword-only use, and for the rest of this call once the model has failed."""
        return open_embedder(self.config.embedding, self.env)

    def check_model(self) -> None:
        """Have a wrong setting of the model fail now, before anything is written."""
        _ = self.embedder

    @property
    def embeds_here(self) -> bool:
        """Whether texts stay in this process, and go to no endpoint."""
        return self.config.embedding.provider in ("onnx", "torch", "none")

    def may_embed(self, scope: str) -> bool:
        """An endpoint gets a store's texts only if that store's own settings choose it."""
        if self.embeds_here:
            return True
        ours, theirs = self.config.embedding, self.settings(scope).embedding
        return (ours.provider, ours.url) == (theirs.provider, theirs.url)

    def may_embed_for(self, index: SearchIndex) -> bool:
        return all(
            self.may_embed(scope)
            for scope, store in self._stores.items()
            if index is store.index("memories") or index is store.index("episodes")
        )

    def embed(
        self, texts: list[str], progress: Progress | None = None, *, hurried: bool = False
    ) -> "Vectors | None":
        return self._with_model(
            tuple(texts), lambda embedder: embedder.embed(texts, progress or self.progress, hurried=hurried)
        )

    def embed_cue(self, cue: str) -> "Vectors | None":
        """Memories, conversations, code and commits all ask for the same prompt's."""
        return self.once(Workspace._embed_cue, cue)

    def embed_ahead(self, cue: str, texts: Sequence[str] = ()) -> None:
        """Have a model that is loaded start on what `embed_cue` and `embed` will be asked, on other cores."""
        if not (embedder := self.embedder) or not embedder.is_loaded:
            return
        if cue and cue not in self._ahead:
            self._ahead[cue] = _meanwhile(lambda: embedder.embed_cue(cue))
        if texts:
            self._ahead[tuple(texts)] = _meanwhile(lambda: embedder.embed(texts))

    def _embed_cue(self, cue: str) -> "Vectors | None":
        return self._with_model(cue, lambda embedder: embedder.embed_cue(cue, self.progress))

    def _with_model(self, asked: object, use: Callable[[Embedder], Vectors]) -> "Vectors | None":
        if not self.embedder:
            return None
        try:
            return self._ahead[asked].result() if asked in self._ahead else use(self.embedder)
        except ModelUnavailable as error:
            self.embedder = None
            self.warn(f"No embedding model, so vectors are pending and search is by keyword. {error}")
            return None


def _meanwhile(work: Callable[[], T]) -> "Future[T]":
    from concurrent.futures import ThreadPoolExecutor

    thread = ThreadPoolExecutor(1, "mnemo-ahead")
    started = thread.submit(work)
    thread.shutdown(wait=False)
    return started
