"""Where the home and its resident process are. The thin client reads this, so it imports only `os`."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def home_folder(env: "Mapping[str, str]", folder: str) -> str:
    """The home of a caller who has this environment and this working directory."""
    home = env.get("MNEMO_HOME") or "~/.mnemo"
    user = env.get("USERPROFILE" if os.name == "nt" else "HOME")
    if user and (home == "~" or home.startswith(("~/", f"~{os.sep}"))):
        home = user + home[1:]
    return os.path.normpath(os.path.join(folder, os.path.expanduser(home)))


def resident_socket(home: str) -> str:
    return os.path.join(home, "cache", "resident.sock")


def resident_lock(home: str) -> str:
    """Locked for as long as the resident process serves, and holds its pid."""
    return os.path.join(home, "cache", "resident.lock")
