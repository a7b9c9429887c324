"""A throwaway PostgreSQL server, started from the binaries on the PATH."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

# PostgreSQL refuses to run as root.
_AS_USER = {"user": "nobody"} if hasattr(os, "geteuid") and os.geteuid() == 0 else {}


class Unavailable(Exception):
    pass


class Postgres:
    """Listens only on a socket in its own folder."""

    def __init__(self, durable=False):
        if not shutil.which("initdb"):
            raise Unavailable("initdb is not on the PATH")
        self.folder = Path(tempfile.mkdtemp(prefix="mnemo-pg-"))
        self._durable = durable
        if _AS_USER:
            shutil.chown(self.folder, **_AS_USER)
        self._run(
            "initdb", "-D", "data", "-U", "mnemo", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"
        )
        self.start()
        if not self.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
            self.destroy()
            raise Unavailable("the PostgreSQL on the PATH lacks pgvector")

    def start(self):
        settings = f"-k {self.folder} -c listen_addresses= -c shared_buffers=512MB -c fsync={self._durable:d}"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", settings)

    def stop(self):
        """As abruptly as a crash."""
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    def destroy(self):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database="postgres"):
        return f"postgresql://mnemo@/{database}?host={self.folder}"

    def create_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)

    def create_role(self, url, options=""):
        """A new role's name, and its URL for the same database."""
        name = f"role_{uuid.uuid4().hex[:8]}"
        self.sql(f"CREATE ROLE {name} LOGIN {options}")
        return name, url.replace("//mnemo@", f"//{name}@")

    def sql(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def _run(self, *command):
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **_AS_USER)
