"""Everything that a home or a database holds, as one string to search."""

import json
import subprocess


def held_in(home):
    """Read by other processes, since closing a database's file here would drop SQLite's locks."""
    paths = [path for path in home.rglob("*") if path.is_file()]
    content = subprocess.run(["cat", "/dev/null", *paths], capture_output=True, check=True).stdout
    if (history := home / "sync" / "history.git").exists():
        command = ["git", f"--git-dir={history}", "cat-file", "--batch-all-objects", "--batch"]
        content += subprocess.run(command, capture_output=True, check=True).stdout
    names = [str(path.relative_to(home)) for path in paths]
    return (content.decode(errors="replace") + json.dumps(names)).lower()


def rows_of(url):
    import psycopg

    with psycopg.connect(url) as database:
        tables = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        rows = [database.execute(f"SELECT t::text FROM {name} t").fetchall() for (name,) in tables.fetchall()]
    return repr(rows).lower()
