"""The home's stores: `global/`, and a folder under `projects/` for each project."""

import json
import os
from dataclasses import asdict

from mnemo.config.keys import Config
from mnemo.errors import StorageError
from mnemo.project import Project
from mnemo.storage.backend import Store
from mnemo.storage.caches import RecentStores
from mnemo.storage.durable import write_file
from mnemo.storage.home import Home
from mnemo.storage.local.store import LocalStore


class LocalBackend:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._registry = home.root / "projects.json"
        self._known: tuple[bytes, list[Project]] = (b"[]", [])
        self._stores = RecentStores[LocalStore](LocalStore.stop_watching)

    def store(self, scope: str, config: Config) -> LocalStore:
        settings = config.for_stores()
        return self._stores.get((scope, settings), lambda: self._open(scope, settings))

    def views_of_others(self, store: Store) -> list[Store]:
        return []

    def projects(self) -> list[Project]:
        try:
            content = self._registry.read_bytes()
        except FileNotFoundError:
            return []
        known = self._known
        if content != known[0]:
            known = self._known = (content, self._parse(content))
        return list(known[1])

    def save_project(self, project: Project) -> None:
        with self._home.lock("projects"):
            known = {known.id: known for known in self.projects()}
            known[project.id] = project.saved_over(known.values())
            self._write(list(known.values()))

    def drop_project(self, id: str) -> None:
        with self._home.lock("projects"):
            self._write([project for project in self.projects() if project.id != id])

    def close(self) -> None:
        for store in self._stores.all():
            store.close()

    def _open(self, scope: str, config: Config) -> LocalStore:
        return LocalStore(self._home, scope, self._home.store_folder(scope), config)

    def _parse(self, content: bytes) -> list[Project]:
        try:
            entries = json.loads(content)
            return [Project(os.path.basename(e["id"]), e["name"], tuple(e["aliases"])) for e in entries]
        except (ValueError, TypeError, KeyError) as error:
            raise StorageError(
                f"{self._registry} cannot be read ({error}).",
                "Correct it, or delete it: each project registers again at its next write.",
            ) from None

    def _write(self, projects: list[Project]) -> None:
        write_file(self._registry, json.dumps(list(map(asdict, projects)), indent=1).encode())
