"""What an agent has without mnemo: the instruction files and the memory folder that its host loads by itself."""

import os
from contextlib import suppress
from pathlib import Path

from mnemo.folders import expanded
from mnemo.hosts import HOSTS
from mnemo.records import Memory, text_digest
from mnemo.text.instructions import includes_in
from mnemo.workspace import Workspace

_MOST_BYTES = 1 << 20
_MOST_FILES = 50
_WORDS_COMPARED = 10


def is_needless(ws: Workspace, host: str, memory: Memory) -> bool:
    return _is_repeated(ws, memory) or is_loaded_by(ws, host, memory)


def _is_repeated(ws: Workspace, memory: Memory) -> bool:
    """Whether it is shared, and the person has a memory of their own with its text or its id."""
    stores = ws.stores(shared=False) if memory.is_shared else []
    same = (
        it for store in stores for it in (*store.with_text(text_digest(memory.text)), *store.get([memory.id]))
    )
    return any(it.status != "archived" for it in same)


def is_loaded_by(ws: Workspace, host: str, memory: Memory) -> bool:
    """Whether it was imported from the host's own memory, or a file that the host reads by itself still says it."""
    if not (host and memory.imported_from and ws.checkout.has_files) or memory.is_shared:
        return False
    first = _path(ws, str(memory.extra.get("included_by", memory.imported_from)))
    file, (always, rules, own) = _path(ws, memory.imported_from), ws.once(_loaded, host)
    if own and file.is_relative_to(own):
        return True
    is_in_subfolder = first.is_relative_to(ws.checkout.root) and first.name in HOSTS[host].instructions
    is_applied = any(map(first.is_relative_to, rules)) or (is_in_subfolder and HOSTS[host].reads_further)
    # Importing puts the headings before a rule, so only its end stands in a file as it is.
    its_own = [it for it in [*always, *[file] * is_applied] if it.name == file.name]
    endings = {memory.text.rpartition(": ")[2]: its_own, memory.text.split(": ", 1)[-1]: [*its_own, *always]}
    return any(
        " ".join(ending.split()[-_WORDS_COMPARED:]) in ws.once(_words_of, it)
        for ending, files in endings.items()
        for it in files
    )


def _loaded(ws: Workspace, name: str) -> tuple[list[Path], list[Path], Path | None]:
    """The files that open each of a host's conversations, its folders of rules, and its own memory."""
    host, root = HOSTS[name], ws.checkout.root
    files, rules = (
        list(dict.fromkeys((root / host.path(it, ws.env, root)).resolve() for it in templates))
        for templates in (host.instructions, host.rules)
    )
    for file in files if host.reads_further else ():
        included = (_path(ws, it, file.parent) for it in includes_in(ws.once(_words_of, file))[0])
        files += [it for it in dict.fromkeys(included) if it not in files][: _MOST_FILES - len(files)]
    own = host.memory_of(ws.checkout.place, ws.env)
    return files, rules, own and own.resolve()


def _path(ws: Workspace, path: str, folder: Path | None = None) -> Path:
    return Path(os.path.realpath((folder or ws.checkout.root) / expanded(path.replace("\0", ""), ws.env)))


def _words_of(_ws: Workspace, file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            with file.open(encoding="utf-8", errors="replace") as text:
                return " ".join(text.read(_MOST_BYTES).split())
    return ""
