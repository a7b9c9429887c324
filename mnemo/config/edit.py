"""Change one key of a settings file, keeping its comments, order and line endings."""

import tomllib
from pathlib import Path
from typing import Any

from mnemo.config.keys import Config, checked, key_types
from mnemo.config.load import FILE_NAME, flattened, unreadable
from mnemo.errors import ConfigError


def edited(file: Path, content: bytes, keys: list[str], value: Any) -> bytes:
    """The file with one key set, or removed where `value` is None."""
    import tomlkit

    try:
        text = content.decode("utf-8-sig")
        table: Any = tomlkit.parse(text.replace("\r\n", "\n"))
    except (ValueError, RecursionError, tomlkit.exceptions.TOMLKitError) as error:
        raise unreadable(file, error) from None
    document = table
    for key in keys[:-1]:
        if not isinstance(table.get(key), dict):
            if value is None:
                return content
            table.pop(key, None)
            table[key] = {}
        table = table[key]
    if value is not None:
        table[keys[-1]] = list(value) if isinstance(value, tuple) else value
    elif keys[-1] in table:
        del table[keys[-1]]
    else:
        return content
    return tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n").encode(errors="replace")


def split_for_import(content: bytes) -> tuple[bytes, bool]:
    """Settings from elsewhere without those that store or send data, and whether there were any."""
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
        tables = [
            ([], document),
            *((["projects", name], it) for name, it in document.get("projects", {}).items()),
        ]
        values = [
            ([*at, *key.split(".")], key, value) for at, table in tables for key, value in flattened(table)
        ]
        withheld = [keys for keys, key, value in values if moves_data(key, value)]
        for keys in withheld:
            content = edited(Path(FILE_NAME), content, keys, None)
    except (ValueError, RecursionError, AttributeError, ConfigError):
        return b"", True
    return content, bool(withheld)


def moves_data(key: str, value: Any) -> bool:
    section, _, name = key.partition(".")
    if key not in key_types() or checked(key, value) == getattr(getattr(Config(), section), name):
        return False
    if name == "provider" and value in ("none", "torch"):
        return False
    return section in ("storage", "curator") or name in ("provider", "url", "api_key_env")
