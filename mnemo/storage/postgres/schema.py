"""The tables, as migrations that are applied in order and never edited once released.

Every table leads with its scope, or with a number that belongs to one scope, so that it can be
partitioned by project. `owner` is the user whom a row is private to, or '' for a shared row.
The tables' word for a section of the index is `shelf`.
"""

SHARED = ""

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
