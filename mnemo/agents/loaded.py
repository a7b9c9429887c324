"""What an agent has without mnemo: the instruction files and the memory folder that its host loads by itself."""

from contextlib import suppress
from pathlib import Path

from mnemo.folders import expanded
from mnemo.hosts import HOSTS
from mnemo.recall.shared import is_repeated
from mnemo.records import Memory
from mnemo.workspace import Workspace

_MOST_BYTES = 1 << 20
_WORDS_COMPARED = 10


def is_needless(ws: Workspace, host: str, memory: Memory) -> bool:
    return is_repeated(ws, memory) or is_loaded_by(ws, host, memory)


def is_loaded_by(ws: Workspace, host: str, memory: Memory) -> bool:
    """Whether it was imported, and a file that the host reads by itself still says it."""
    if not (host and memory.imported_from and ws.checkout.has_files) or memory.is_shared:
        return False
    file = (ws.checkout.root / expanded(memory.imported_from, ws.env)).resolve()
    loaded = ws.once(_instructions, host)
    # Importing puts the headings before a rule, so only its end stands in a file as it is.
    text = memory.text
    is_its_own = any(it.name == file.name for it in loaded)
    ending = text.rpartition(": ")[2] if is_its_own else text.partition(": ")[2] or text
    ending = " ".join(ending.split()[-_WORDS_COMPARED:])
    return any(ending in ws.once(_words_of, it) for it in loaded)


def _instructions(ws: Workspace, host: str) -> list[Path]:
    root = ws.checkout.root
    return [(root / HOSTS[host].path(it, ws.env, root)).resolve() for it in HOSTS[host].instructions]


def _words_of(_ws: Workspace, file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            with file.open(encoding="utf-8", errors="replace") as text:
                return " ".join(text.read(_MOST_BYTES).split())
    return ""
