"""From a token to a `Mnemo` that can reach only what that token may."""

import hmac
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mnemo.code import history
from mnemo.config.keys import Config
from mnemo.engine import Mnemo
from mnemo.errors import Forbidden, NotFound, StorageError, UsageError
from mnemo.exchange.tokens import table_of
from mnemo.project import Project, named
from mnemo.recall.search import remember
from mnemo.records import GLOBAL
from mnemo.requests import Approve, Remember, Revise, Show
from mnemo.results import Changed
from mnemo.storage.backend import Backend, Store
from mnemo.web import checkout
from mnemo.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Caller:
    id: str
    user: str
    read_only: bool = False
    projects: tuple[str, ...] | None = None
    """The ids of those it may reach. None for the holder of the link, who started the server."""


class Access:
    def __init__(self, owner: Mnemo, link_token: str | None, *, exposed: bool) -> None:
        ws = owner.workspace()
        storage = ws.config.storage
        self._home, self._folder, self._served = owner.home, owner.folder, ws.project.id
        # A project's own settings must not send a caller to a store that their token is not for.
        self._env = {
            **owner.env,
            "MNEMO_STORAGE_BACKEND": storage.backend,
            "MNEMO_STORAGE_URL_ENV": storage.url_env,
        }
        self._env |= {"MNEMO_STORAGE_ROOT": storage.root} if storage.root else {}
        self._backend = ws.backend
        self._tokens = table_of(ws) if storage.backend == "postgres" else None
        self._link_token, self._holder, self._exposed = link_token, Caller("link", ws.user), exposed

    def authenticate(self, secret: str) -> Caller | None:
        if self._link_token and hmac.compare_digest(secret.encode(), self._link_token.encode()):
            return self._holder
        with _without_details():
            token = self._tokens.find(secret) if self._tokens else None
        return Caller(token.id, token.user, token.read_only, tuple(token.projects)) if token else None

    def check_storage(self) -> None:
        """Raises `StorageError` while the store cannot be reached."""
        with _without_details():
            self._backend.projects()

    def open(self, caller: Caller, project: str | None, *, writes: bool, reads_code: bool = False) -> "Visit":
        """Only with `reads_code`, and only for the owner on this machine, can the engine read any code."""
        if writes and caller.read_only:
            raise Forbidden("This token is read-only.", "Ask for one made without --read-only.")
        id = self._project(caller, project)
        is_here = caller.projects is None and id == self._served
        sees_checkout = is_here and not self._exposed
        if reads_code and not sees_checkout:
            raise Forbidden(
                "The server shows code only on its own machine, for the checkout that it was started in.",
                "Run `mnemo serve` or `mnemo reflect --stale` in your checkout.",
            )
        # Other projects are opened from the home, so that this checkout's settings do not apply to them.
        folder, scope = (self._folder, None) if is_here else (self._home, id)
        return Visit(
            caller, sees_checkout, self._home, folder, env=self._env, remote=not reads_code, scope=scope
        )

    def reaches_served(self, caller: Caller) -> bool:
        return caller.projects is None or self._served in caller.projects

    def _project(self, caller: Caller, name: str | None) -> str:
        allowed = caller.projects
        if not name or name == self._served:
            if self.reaches_served(caller):
                return self._served
            if allowed and not name:
                if len(allowed) == 1:
                    return allowed[0]
                raise UsageError(
                    "This token reaches several projects.", f"Give `project`: {', '.join(allowed)}."
                )
        known = [it for it in self._backend.projects() if allowed is None or it.id in allowed]
        found = named(name or "", known)
        if len(found) != 1:
            # The same answer whether or not such a project exists.
            ids = ", ".join(it.id for it in known) or self._served
            raise Forbidden("That does not name one project that this token reaches.", f"Give one of: {ids}.")
        return found[0].id


@contextmanager
def _without_details() -> Iterator[None]:
    """Someone who has not shown a valid token is not told where the database is."""
    try:
        yield
    except StorageError:
        raise StorageError("The store cannot be reached.", "Run `mnemo doctor` on the server.") from None


class Visit(Mnemo):
    """One request's engine."""

    def __init__(self, caller: Caller, sees_checkout: bool, home: Path, folder: Path, **options: Any) -> None:
        super().__init__(home, folder, via="http", user=caller.user, **options)
        self.caller = caller
        self.sees_checkout = sees_checkout

    def workspace(self) -> Workspace:
        ws = super().workspace()
        ws.is_on_this_machine = self.sees_checkout
        if self.caller.projects is not None:
            ws.backend = _TokenBackend(ws.backend, self.caller.projects)
        return ws

    def remember(self, *arguments: Any, **options: Any) -> Any:
        if self.caller.read_only:
            options["reinforce"] = False
        if self.sees_checkout and Remember(*arguments, **options).wanted == {"commit"}:
            return self._in_checkout(remember, Remember(*arguments, **options))
        return super().remember(*arguments, **options)

    def show(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().show(*arguments, **options)
        except NotFound:
            if self.sees_checkout and (
                commit := self._in_checkout(history.show, Show(*arguments, **options).name)
            ):
                return commit
            raise

    def revise(self, *arguments: Any, **options: Any) -> Any:
        asked = Revise(*arguments, **options)
        return self._rewritten(super().revise(*arguments, **options), asked.text or asked.append)

    def approve(self, *arguments: Any, **options: Any) -> Any:
        return self._rewritten(super().approve(*arguments, **options), Approve(*arguments, **options).text)

    def _rewritten(self, changed: Changed, text: str | None) -> Changed:
        if self.sees_checkout and text:
            self._in_checkout(checkout.as_of_today, changed.id)
        return changed

    def _in_checkout(self, verb: Callable[[Workspace, Any], Any], argument: Any) -> Any:
        """Only for verbs that open no file that a caller names."""
        owner = Mnemo(self.home, self.folder, env=self.env, via="http", user=self.caller.user)
        reply = owner.run(verb, argument)
        self.warnings = [*self.warnings, *owner.warnings]
        return reply


class _TokenBackend:
    """A backend in which other projects do not exist, so that no verb has to check for itself."""

    def __init__(self, backend: Backend, allowed: Collection[str]) -> None:
        self._backend = backend
        self._allowed = allowed

    def store(self, scope: str, config: Config) -> Store:
        if scope != GLOBAL and scope not in self._allowed:
            raise Forbidden("This token does not reach that project.", "Ask for one that does.")
        return self._backend.store(scope, config)

    def views_of_others(self, store: Store) -> list[Store]:
        return self._backend.views_of_others(store)

    def projects(self) -> list[Project]:
        return [project for project in self._backend.projects() if project.id in self._allowed]

    def save_project(self, project: Project) -> None:
        raise Forbidden("A token cannot change projects.", "Use `mnemo projects`.")

    def drop_project(self, id: str) -> None:
        raise Forbidden("A token cannot change projects.", "Use `mnemo projects`.")

    def close(self) -> None:
        """The connections belong to the server."""
