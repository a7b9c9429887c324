"""What `install` found in the hosts' folders, kept so that `uninstall` can leave them as they were."""

from dataclasses import asdict, dataclass, field

from mnemo.storage.home import Home
from mnemo.storage.queue import Documents


@dataclass(slots=True)
class Receipts:
    files: dict[str, dict[str, str | None]] = field(default_factory=dict)
    """By settings file: which of its containers were missing or empty. Never its contents."""
    folders: list[str] = field(default_factory=list)
    """Folders that `install` made."""


def load_receipts(home: Home) -> Receipts:
    document = Documents(home.path).get("installed")
    return Receipts(document.get("files", {}), document.get("folders", []))


def save_receipts(home: Home, receipts: Receipts) -> None:
    home.create()
    Documents(home.path).put("installed", asdict(receipts))
