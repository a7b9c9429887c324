"""How a verb is called: in a fresh workspace, again after a damaged index, with its warnings kept."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeAlias, TypeVar

from mnemo.embedding.protocol import Progress
from mnemo.errors import CacheDamaged, MnemoError, NotFound, StorageError
from mnemo.folders import expanded, home_folder
from mnemo.requests import PathLike
from mnemo.storage.sqlite import database
from mnemo.workspace import Workspace

Arguments = ParamSpec("Arguments")
Reply = TypeVar("Reply")
Verb: TypeAlias = Callable[Concatenate[Workspace, Arguments], Reply]


class Runner:
    def __init__(
        self,
        home: PathLike | None = None,
        project: PathLike | None = None,
        *,
        env: Mapping[str, str] | None = None,
        via: str = "python",
        progress: Progress | None = None,
        user: str | None = None,
        remote: bool = False,
        scope: str | None = None,
    ) -> None:
        """The keywords serve the other ways in. `scope` names a known project, in place of the folder's."""
        self._scope = scope
        self.env = os.environ if env is None else env
        self.folder = Path(os.path.abspath(expanded(os.fspath(project or "."), self.env)))
        self.home = Path(
            os.path.abspath(expanded(os.fspath(home), self.env))
            if home
            else home_folder(self.env, str(self.folder))
        )
        self.warnings: list[str] = []
        self.guard: Callable[[Workspace], None] | None = None
        """May refuse a call, by raising, before its verb runs."""
        self._via, self._progress, self._user, self._remote = via, progress, user, remote
        self._used: Workspace | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the home's open files. They are shared by the process and reopen when needed."""
        if self._used:
            self._used.backend.close()

    def workspace(self) -> Workspace:
        """A fresh view of the home and project, whose warnings become this object's."""
        if not self._remote and not self.folder.is_dir():
            raise NotFound(f"{self.folder} is not a folder.", "Give the project's folder.")
        ws = Workspace(
            self.home,
            self.folder,
            self.env,
            via=self._via,
            progress=self._progress,
            user=self._user,
            remote=self._remote,
            start=_start_in_background,
            follow=_catch_up,
        )
        if self._scope is not None:
            ws = ws.elsewhere(self.folder, ws.project_named(self._scope))
        self._used, self.warnings = ws, ws.warnings
        if self.guard:
            self.guard(ws)
        return ws

    def run(
        self,
        verb: Verb[Arguments, Reply],
        /,
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Reply:
        """Call a verb once any change of origin has been followed."""
        return self.run_as_found(lambda ws: verb(self._followed(ws), *arguments, **options))

    def run_as_found(
        self,
        verb: Verb[Arguments, Reply],
        /,
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Reply:
        """Call a verb in a fresh workspace, and again if it finds an index damaged."""
        try:
            # Each failure discards one damaged index, and a command may open several.
            for _ in range(8):
                try:
                    return verb(self.workspace(), *arguments, **options)
                except CacheDamaged:
                    continue
            return verb(self.workspace(), *arguments, **options)
        except OSError as error:
            raise StorageError.of(error) from error
        finally:
            self.warnings += database.end_command()

    def _followed(self, ws: Workspace) -> Workspace:
        if not ws.strays():
            return ws
        from mnemo.exchange.split import follow_origins

        try:
            follow_origins(ws)
        except CacheDamaged:
            raise
        except (MnemoError, OSError) as error:  # Reading works even where the home cannot be written.
            ws.warn(
                f"A checkout of {ws.project.name} has changed its origin, which could not be recorded. {error}"
            )
        followed = self.workspace()
        followed.warn(*ws.warnings)
        return followed


def _start_in_background(ws: Workspace, *command: str) -> None:
    from mnemo import background

    background.start(ws, *command)


def _catch_up(ws: Workspace) -> None:
    from mnemo.exchange.following import catch_up

    catch_up(ws)
