"""Where the user's folder, the home and its resident process are, and whether a file has changed.

The thin client reads this: import only `os`.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def user_folder(env: "Mapping[str, str]") -> str:
    """The caller's, which need not be this process's."""
    return env.get("USERPROFILE" if os.name == "nt" else "HOME") or os.path.expanduser("~")


def expanded(path: str, env: "Mapping[str, str]") -> str:
    """With the caller's folder in place of a leading `~`."""
    if path == "~" or path.startswith(("~/", f"~{os.sep}")):
        return user_folder(env) + path[1:]
    return os.path.expanduser(path)


def home_folder(env: "Mapping[str, str]", folder: str) -> str:
    """The home of a caller who has this environment and this working directory."""
    return os.path.normpath(os.path.join(folder, expanded(env.get("MNEMO_HOME") or "~/.mnemo", env)))


def resident_socket(home: str) -> str:
    return os.path.join(home, "cache", "resident.sock")


def resident_lock(home: str) -> str:
    """Locked for as long as the resident process serves, and holds its pid."""
    return os.path.join(home, "cache", "resident.lock")


def version_of(status: os.stat_result) -> tuple[int, int, int, int]:
    """Differs after any write to a file, even one that restores its modification time."""
    return status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size


def program_path(name: str, env: "Mapping[str, str]") -> str | None:
    """On the caller's PATH, and never on this process's."""
    import shutil

    return shutil.which(name, path=env.get("PATH", os.defpath))
