"""One user's view of a shared database."""

import threading
from collections.abc import Mapping
from functools import lru_cache

from mnemo.config.keys import Config, Storage
from mnemo.errors import ConfigError
from mnemo.project import Project
from mnemo.storage.backend import Store
from mnemo.storage.caches import RecentStores
from mnemo.storage.postgres.schema import SHARED
from mnemo.storage.postgres.server import Server, connection_string
from mnemo.storage.postgres.store import PostgresStore

_opening = threading.Lock()


class PostgresBackend:
    def __init__(self, server: Server, user: str) -> None:
        self.server = server
        self._user = user
        self._stores = RecentStores[PostgresStore]()

    def store(self, scope: str, config: Config) -> PostgresStore:
        personal = config.redaction.personal
        return self._stores.get(
            (scope, personal), lambda: PostgresStore(self.server, scope, self._user, personal)
        )

    def views_of_others(self, store: Store) -> list[Store]:
        sql = "SELECT DISTINCT owner FROM states WHERE scope = %s AND owner != ALL(%s)"
        users = self.server.query(sql, [store.scope, [SHARED, self._user]])
        return [PostgresStore(self.server, store.scope, user, personal=False) for (user,) in users]

    def projects(self) -> list[Project]:
        rows = self.server.query("SELECT id, name, aliases FROM projects ORDER BY id")
        return [Project(id, name, tuple(aliases)) for id, name, aliases in rows]

    def save_project(self, project: Project) -> None:
        with self.server.transaction():
            self.server.lock("projects")
            project = project.saved_over(self.projects())
            self.server.query(
                "INSERT INTO projects VALUES (%s, %s, %s) "
                "ON CONFLICT (id) DO UPDATE SET name = excluded.name, aliases = excluded.aliases",
                [project.id, project.name, list(project.aliases)],
            )

    def drop_project(self, id: str) -> None:
        """It stays registered for as long as any user still has something in it."""
        with self.server.transaction():
            self.server.query(
                "DELETE FROM projects WHERE id = %(id)s AND NOT EXISTS (SELECT FROM memories WHERE scope = %(id)s) "
                "AND NOT EXISTS (SELECT FROM episodes WHERE scope = %(id)s)",
                {"id": id},
            )

    def close(self) -> None:
        self.server.close()


def open_postgres(storage: Storage, env: Mapping[str, str], user: str) -> PostgresBackend:
    server = open_server(storage, env)
    with _opening:
        return _backend(server, user)


def open_server(storage: Storage, env: Mapping[str, str]) -> Server:
    if not (url := env.get(storage.url_env)):
        raise ConfigError(
            f"storage.backend is postgres, but the variable {storage.url_env} is not set.",
            "Set it to the connection string, such as postgresql://USER@HOST/DATABASE.",
        )
    with _opening:
        return _server(connection_string(url, env))


_server = lru_cache(maxsize=8)(Server)
_backend = lru_cache(maxsize=256)(PostgresBackend)
