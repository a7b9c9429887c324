"""Shared memories: `share`, `unshare`, and how a person's change to one reaches its file in `.mnemo/`.

They are kept in a store of the checkout's own, which follows those files. Nothing else writes to them.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mnemo import dates
from mnemo.errors import Forbidden, InvalidInput, UsageError
from mnemo.memory.draft import UNLINKED, check_pins, distinct
from mnemo.memory.merge import absorb, duplicate_of
from mnemo.memory.names import resolve
from mnemo.memory.strength import with_uses
from mnemo.records import SHARED_FOLDER, Memory, derived_id
from mnemo.storage import intake
from mnemo.storage.durable import remove_files, write_file
from mnemo.storage.formats import shared_file
from mnemo.storage.sources import SHARED, SourceRecords
from mnemo.workspace import Workspace

_PRIVATE: dict[str, Any] = {
    "extra": {},
    "branch": None,
    "author": None,
    "consolidated_from": (),
    "supersedes": (),
}
"""The fields that stay in the home while a memory is shared, with what stands in their place."""


@dataclass(frozen=True, slots=True)
class Shared:
    id: str
    name: str
    shared: bool
    path: str | None
    """Its file in the checkout, or in the home once it is no longer shared."""


def share(ws: Workspace, name: str) -> Shared:
    memory = shared_from(ws, resolve(ws, name, archived=False))
    return Shared(memory.id, memory.name, True, path_of(ws, memory))


def shared_from(ws: Workspace, own: Memory) -> Memory:
    """Move a memory into the checkout. What stays behind is archived, so that a deleted file loses nothing."""
    if own.is_shared:
        return own
    if own.level == "global":
        raise UsageError(
            f"{own.name} is global, and a checkout holds only its project's memories.",
            "Write it again with `mnemo memorize --shared`.",
        )
    store = ws.store(own.scope)
    [own] = with_uses([own], store.uses())
    moving = for_checkout(ws, own)
    target = ws.store(moving.scope)
    with target.writing():
        known = duplicate_of(target, own.text)
        [memory] = target.put(
            [written_out(ws, known, absorb(known, moving) if known else moving)], "share", ws.actor
        )
    with store.writing():
        store.put([it.archived("shared", dates.now()) for it in store.get([own.id])], "share", ws.actor)
    return memory


def unshare(ws: Workspace, name: str) -> Shared:
    """Its file goes last, so that a failure leaves it in both places rather than in neither."""
    memory = resolve(ws, name, archived=False, shared=True)
    source, store = ws.store(memory.scope), ws.store_to_write("project")
    [memory] = with_uses([memory], source.uses())
    own = replace(memory, scope=store.scope, extra={}, path=None, updated_at=dates.now())
    check_pins(ws, own)
    with store.writing():
        if known := duplicate_of(store, own.text):
            own = absorb(known, own)
        elif any(it.status != "archived" for it in store.get([own.id])):
            own = replace(own, id=derived_id(own.id, own.text))
        elif stayed := store.get([own.id]):
            refs = (it for it in stayed[0].refs if it.kind != "code" and not source.get([it.target]))
            private = {name: getattr(stayed[0], name) for name in _PRIVATE}
            for name in ("supersedes", "consolidated_from"):
                private[name] = tuple(dict.fromkeys(private[name] + getattr(own, name)))
            own = replace(own, **private, refs=distinct([*own.refs, *refs]))
        [own] = store.put([own], "unshare", ws.actor)
    with source.writing():
        source.put([written_out(ws, memory, memory.archived("withdrawn", dates.now()))], "unshare", ws.actor)
    return Shared(own.id, own.name, False, own.path)


def for_checkout(ws: Workspace, memory: Memory) -> Memory:
    """A memory as it is shared: without what tells of this person's home and conversations."""
    if not ws.shared_scope:
        ws.require_local()
        raise Forbidden(
            f"{ws.checkout.root / SHARED_FOLDER} is mnemo's home, or `sources.shared` is false.",
            "Share it from a repository's checkout, with that setting on.",
        )
    store = ws.store(ws.shared_scope)
    refs = tuple(it for it in memory.refs if it.kind == "code" or store.get([it.target]))
    public = replace(memory, **_PRIVATE, path=None)
    return replace(public, scope=store.scope, refs=refs, status="active", source="memorize", confirmed=True)


def path_of(ws: Workspace, memory: Memory) -> str | None:
    """The file that a person edits to change it."""
    root = ws.checkout.root
    return str(root / _file_of(memory, root, shared_file.listing(root))) if memory.is_shared else memory.path


def written_out(ws: Workspace, before: Memory | None, after: Memory) -> Memory:
    """Make a change that a person asked for in the memory's file too, if it is shared. Store the result next."""
    if not after.is_shared or before == after:
        return after
    root = ws.checkout.root
    after = intake.redacted_memory(after, ws.config.redaction.personal)
    found = shared_file.listing(root)
    path = _file_of(before, root, found) if before else ""
    exists = bool(before and before.status != "archived") and path in found.files
    SourceRecords(ws.home, after.scope).forget_reading(SHARED)
    if after.status == "archived":
        remove_files([root / path] if exists else [])
        return after
    if before and exists:
        content = shared_file.edited((root / path).read_bytes(), before, after)
    elif before and before.status != "archived" and path in found.refused:
        raise InvalidInput(f"{path} cannot be changed. {found.refused[path]}", "Mend or delete that file.")
    elif before and path in found.files and shared_file.read(root, path, after.scope).id == before.id:
        raise InvalidInput(
            f"Another file in {SHARED_FOLDER}/ supersedes or repeats {path}.", "Edit or delete that one."
        )
    else:
        path, content = shared_file.path_for(after), shared_file.render(after)
        _make_room(ws, root / path, found, len(content))
    if len(content) > shared_file.MAX_FILE_BYTES:
        raise InvalidInput("A shared memory is limited to 16 KiB.", "Shorten it, or do not share it.")
    shared_file.parse(content, path, after.scope, dates.now())
    if not exists or content != (root / path).read_bytes():
        write_file(root / path, content, mode=0o644)
    unlinked = {key: value for key, value in after.extra.items() if key == UNLINKED}
    return replace(after, extra={"imported_from": path, **unlinked})


def remove_file(ws: Workspace, memory: Memory) -> None:
    written_out(ws, memory, memory.archived("forgotten", dates.now()))


def _file_of(memory: Memory, root: Path, found: shared_file.Listing) -> str:
    """The name that is on record has been through redaction, so the file may have to be found by its id."""
    for path in () if memory.imported_from in found.files else found.files:
        with suppress(InvalidInput):
            if shared_file.read(root, path, memory.scope).id == memory.id:
                return path
    return memory.imported_from


def _make_room(ws: Workspace, file: Path, found: shared_file.Listing, size: int) -> None:
    if SHARED_FOLDER in found.refused or file.parent.is_file() or file.is_symlink() or file.exists():
        in_the_way = file if file.parent.is_dir() and not file.parent.is_symlink() else file.parent
        raise InvalidInput(f"{in_the_way} is in the way, and mnemo does not write over it.", "Move it away.")
    count = len(found.files) + len(found.refused)
    if count >= shared_file.MAX_FILES or found.size + size > shared_file.MAX_TOTAL_BYTES:
        raise InvalidInput(
            f"{SHARED_FOLDER}/ is limited to {shared_file.MAX_FILES} memories, and to 1 MiB in all.",
            "Forget or unshare some.",
        )
    file.parent.mkdir(exist_ok=True)
    if ws.checkout.is_git and ws.checkout.git(
        "--no-literal-pathspecs", "check-ignore", "--", f"{SHARED_FOLDER}/{file.name}"
    ):
        ws.warn(f"Git ignores {SHARED_FOLDER}/ here, so nobody else gets this until that rule is removed.")
