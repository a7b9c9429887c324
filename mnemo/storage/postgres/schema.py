"""The tables, as migrations that are applied in order and never edited once released, and what they need.

Every table leads with its scope, or with a number that belongs to one scope, so that it can be
partitioned by project. `owner` is the user whom a row is private to, or '' for a shared row.
The tables' word for a section of the index is `shelf`.
"""

from typing import Any

import psycopg

from mnemo.errors import NewerFormat, StorageError

SHARED = ""

SEARCH_PATH = """
    SELECT set_config('search_path', 'mnemo, ' || extnamespace::regnamespace, false)
    FROM pg_extension WHERE extname = 'vector'
"""
GRANTS = (
    "GRANT USAGE ON SCHEMA mnemo TO role; "
    "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA mnemo TO role; "
    "GRANT USAGE ON ALL SEQUENCES IN SCHEMA mnemo TO role;"
)
"""What a role needs to use the tables that another one made."""

_PGVECTOR = (0, 8)

MIGRATIONS = (
    """
    CREATE TABLE projects (id text PRIMARY KEY, name text NOT NULL, aliases text[] NOT NULL);
    CREATE SEQUENCE numbers;
    CREATE SEQUENCE revisions;
    CREATE TABLE memories (
        scope text, id text, owner text NOT NULL, number bigint NOT NULL DEFAULT nextval('numbers'),
        name text NOT NULL, status text NOT NULL, type text NOT NULL, branch text, confirmed boolean NOT NULL,
        created_at timestamptz NOT NULL, strength double precision NOT NULL, digest text NOT NULL,
        revision bigint NOT NULL, passages integer NOT NULL, labels text[] NOT NULL, record text NOT NULL,
        PRIMARY KEY (scope, id)
    );
    CREATE INDEX ON memories (scope, name);
    CREATE INDEX ON memories (scope, digest);
    CREATE INDEX ON memories (scope, revision);
    CREATE INDEX ON memories (scope, status, created_at)
        INCLUDE (owner, type, branch, confirmed, number, passages);
    CREATE INDEX ON memories (scope, status, strength, created_at);
    CREATE INDEX ON memories (scope, status) WHERE NOT confirmed;
    CREATE INDEX ON memories USING gin (labels) WITH (fastupdate = off);
    CREATE TABLE versions (
        scope text, id text, written_at timestamptz, digest text, owner text NOT NULL, record text NOT NULL,
        PRIMARY KEY (scope, id, written_at, digest)
    );
    CREATE TABLE episodes (
        scope text, owner text, id text, number bigint NOT NULL DEFAULT nextval('numbers'),
        status text NOT NULL, branch text, started_at timestamptz NOT NULL, ended_at timestamptz NOT NULL,
        record text NOT NULL, turns text NOT NULL,
        PRIMARY KEY (scope, owner, id)
    );
    CREATE INDEX ON episodes (scope, owner, status, ended_at);
    CREATE TABLE uses (
        scope text, number bigint GENERATED ALWAYS AS IDENTITY,
        at timestamptz NOT NULL, ids text[] NOT NULL, kind text NOT NULL,
        PRIMARY KEY (scope, number)
    );
    CREATE TABLE deletions (
        scope text, owner text, id text, at timestamptz, digests text[] NOT NULL,
        PRIMARY KEY (scope, owner, id, at)
    );
    CREATE TABLE journal (
        scope text, id text, at timestamptz, actor text, action text, owner text NOT NULL,
        PRIMARY KEY (scope, id, at, actor, action)
    );
    CREATE TABLE states (scope text, owner text, name text, value text NOT NULL, PRIMARY KEY (scope, owner, name));

    CREATE TABLE shelves (
        shelf integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        scope text NOT NULL, collection text NOT NULL, owner text NOT NULL,
        owners bigint NOT NULL DEFAULT 0, passages bigint NOT NULL DEFAULT 0, terms bigint NOT NULL DEFAULT 0,
        revision bigint NOT NULL DEFAULT 0,
        UNIQUE (scope, collection, owner)
    );
    CREATE TABLE passages (
        shelf integer, key bigint, length smallint NOT NULL, time timestamptz NOT NULL, repeats jsonb,
        id text NOT NULL, turn text, speaker text, text text NOT NULL, embedded text NOT NULL,
        terms text[] NOT NULL, lexemes tsvector NOT NULL,
        PRIMARY KEY (shelf, key)
    );
    CREATE INDEX ON passages (shelf, id);
    CREATE INDEX ON passages USING gin (lexemes) WITH (gin_pending_list_limit = 128);
    CREATE TABLE frequencies (shelf integer, term text, passages integer NOT NULL, PRIMARY KEY (shelf, term));
    CREATE TABLE spaces (
        space integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        shelf integer NOT NULL, model text NOT NULL, dimension integer NOT NULL,
        size bigint NOT NULL DEFAULT 0,
        UNIQUE (shelf, model)
    );
    CREATE TABLE vectors (space integer, key bigint, embedding vector NOT NULL, PRIMARY KEY (space, key));
    ALTER TABLE vectors ALTER embedding SET STORAGE MAIN;

    CREATE TABLE tokens (
        id text PRIMARY KEY, digest text NOT NULL UNIQUE, owner text NOT NULL, read_only boolean NOT NULL,
        projects text[] NOT NULL, created_at timestamptz NOT NULL DEFAULT now(), revoked_at timestamptz
    );
    """,
)


def migrate(connection: psycopg.Connection[Any]) -> None:
    """Make whatever is missing. What is there already takes no right to create it."""
    if _version(connection) == len(MIGRATIONS):
        _require_pgvector(connection)
        return
    # Taken outside the transaction, so that a client that waited sees the tables that were made meanwhile.
    connection.execute("SELECT pg_advisory_lock(hashtextextended('mnemo migrations', 0))")
    with connection.transaction():
        applied = _version(connection)
        _require_pgvector(connection)
        _enter_schema(connection)
        if not applied:
            connection.execute(
                "CREATE TABLE migrations (version integer PRIMARY KEY, at timestamptz DEFAULT now())"
            )
        for version, migration in enumerate(MIGRATIONS[applied:], applied + 1):
            connection.execute(migration)
            connection.execute("INSERT INTO migrations VALUES (%s)", [version])
    connection.execute("SELECT pg_advisory_unlock_all()")


def _version(connection: psycopg.Connection[Any]) -> int:
    if not connection.execute("SELECT to_regclass('mnemo.migrations')").fetchall()[0][0]:
        return 0
    version: int = connection.execute("SELECT max(version) FROM mnemo.migrations").fetchall()[0][0]
    if version > len(MIGRATIONS):
        raise NewerFormat(
            f"The database has schema version {version}, and this mnemo reads up to {len(MIGRATIONS)}.",
            "Upgrade mnemo. Nothing there was changed.",
        )
    return version


def _require_pgvector(connection: psycopg.Connection[Any]) -> None:
    sql = (
        "SELECT extversion, extnamespace::regnamespace::text, has_schema_privilege(extnamespace, 'USAGE'), "
        "quote_ident(current_user) FROM pg_extension WHERE extname = 'vector'"
    )
    if not (found := connection.execute(sql).fetchall()):
        try:
            connection.execute("CREATE EXTENSION vector SCHEMA public")
        except (psycopg.ProgrammingError, psycopg.NotSupportedError) as error:
            raise StorageError(
                f"The database lacks the extension pgvector: {error.diag.message_primary}.",
                "Have an administrator install it on the server, and run in this database: CREATE EXTENSION vector;",
            ) from error
        found = connection.execute(sql).fetchall()
    [(version, place, usable, role)] = found
    if not usable:
        raise StorageError(
            f"pgvector is in the schema {place}, which the role {role} may not use.",
            f"Have an administrator run: GRANT USAGE ON SCHEMA {place} TO {role};",
        )
    if tuple(map(int, version.split(".")[:2])) < _PGVECTOR:
        raise StorageError(
            f"The database has pgvector {version}, and mnemo needs 0.8 or later.",
            "Have an administrator upgrade it, and run: ALTER EXTENSION vector UPDATE;",
        )


def _enter_schema(connection: psycopg.Connection[Any]) -> None:
    """Tables go to the schema's owner where this role can act as it, so that a group's members all reach them."""
    [(role, exists, may_create)] = connection.execute(
        "SELECT quote_ident(current_user), to_regnamespace('mnemo') IS NOT NULL, "
        "coalesce(has_schema_privilege(to_regnamespace('mnemo'), 'CREATE'), "
        "has_database_privilege(current_database(), 'CREATE'))"
    ).fetchall()
    if not may_create:
        what, remedy = (
            ("tables in the schema mnemo", f"GRANT USAGE, CREATE ON SCHEMA mnemo TO {role};")
            if exists
            else ("the schema mnemo, which is missing", f"CREATE SCHEMA mnemo AUTHORIZATION {role};")
        )
        raise StorageError(f"The role {role} may not create {what}.", f"Have an administrator run: {remedy}")
    if not exists:
        connection.execute("CREATE SCHEMA mnemo")
    connection.execute(SEARCH_PATH)
    connection.execute(
        "SELECT set_config('role', pg_get_userbyid(nspowner), true) FROM pg_namespace "
        "WHERE nspname = 'mnemo' AND pg_has_role(nspowner, 'USAGE') AND has_schema_privilege(nspowner, "
        "(SELECT extnamespace FROM pg_extension WHERE extname = 'vector'), 'USAGE')"
    )
