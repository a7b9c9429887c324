"""Change one key of a settings file, keeping its comments, order and line endings."""

from pathlib import Path
from typing import Any

from mnemo.config.load import unreadable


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
