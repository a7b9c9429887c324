"""From a caller's words to a memory that is valid and free of secrets, before anything is stored."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

from mnemo import dates
from mnemo.arguments import require_size, require_text
from mnemo.errors import InvalidInput, NotFound, UsageError
from mnemo.memory import strength
from mnemo.memory.names import resolve
from mnemo.recall import pins
from mnemo.records import (
    GLOBAL,
    SHORT_ID,
    Level,
    Memory,
    MemoryType,
    Ref,
    SourceKind,
    code_ref,
    default_type,
    episode_id,
    may_be_global,
    new_id,
    slug,
    text_digest,
)
from mnemo.requests import Memorize, Revise
from mnemo.workspace import Workspace

MAX_LABEL_CHARACTERS = 200
MAX_LABELS = 100
UNLINKED = "unlinked"


def draft(
    ws: Workspace,
    text: str,
    *,
    type: str | None = None,
    level: Level = "project",
    name: str | None = None,
    tags: Iterable[str] = (),
    refs: Iterable[Ref] = (),
    source: SourceKind = "memorize",
    at: dates.DateLike | None = None,
) -> Memory:
    text = checked_text(ws, text)
    now, scope = dates.now(), GLOBAL if level == "global" else ws.project.id
    return Memory(
        id=new_id(),
        name=next(iter(checked_labels(ws, [name or ""], "name")), None) or slug(text),
        text=text,
        type=checked_type(type or default_type(scope), level),
        scope=scope,
        created_at=now if at is None else dates.parse_date(at),
        arrived_at=now,
        source=source,
        tags=checked_labels(ws, tags, "tag"),
        refs=distinct(refs),
        branch=ws.checkout.branch,
        strength=strength.DELIBERATE,
    )


def checked_text(ws: Workspace, text: str) -> str:
    """The text as it will be stored."""
    if not isinstance(text, str) or not text.strip():
        raise InvalidInput(
            "The text is empty.", "Give the text as an argument, or `-` to read it from stdin."
        )
    require_text("text", require_size("The text", text, "Split it, or index the file with `learn`."))
    return require_size("With its secrets marked, the text", ws.redact(text))


def checked_type(type: str, level: Level) -> MemoryType:
    if level == "global" and not may_be_global(type):
        raise UsageError(
            "A global memory cannot have the type `project`.", "Use user, feedback or reference."
        )
    return cast(MemoryType, type)


def checked_labels(ws: Workspace, labels: Iterable[str], what: str) -> tuple[str, ...]:
    """Names or tags: one line each, without blanks and repeats."""
    return distinct_labels(_checked_lines(ws, labels, what))


def _checked_lines(ws: Workspace, labels: Iterable[str], what: str) -> list[str]:
    lines = [" ".join(label.split()) for label in labels]
    if len(lines) > MAX_LABELS or any(len(line) > MAX_LABEL_CHARACTERS for line in lines):
        raise InvalidInput(f"That is too long a {what}, or too many.", _LABEL_HINT)
    require_text(what, "".join(lines))
    return [ws.redact(line) for line in lines if line]


def distinct_labels(labels: Iterable[str]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for label in labels:
        first.setdefault(label.casefold(), label)
    return tuple(first.values())


def distinct(refs: Iterable[Ref]) -> tuple[Ref, ...]:
    """One ref for each thing pointed at. One that a writer gave outranks one that mnemo drew."""
    kept: dict[object, Ref] = {}
    for ref in refs:
        if ref.identity not in kept or ref.relation is None:
            kept[ref.identity] = ref
    return tuple(kept.values())


def parse_refs(ws: Workspace, specs: Iterable[str]) -> list[Ref]:
    return [_parse_ref(ws, spec.strip()) for spec in specs]


def with_moments(ws: Workspace, memory: Memory, asked: Memorize | Revise) -> Memory:
    """With the pin, the globs and the commands that were given in place of its own."""
    if asked.for_paths is not None:
        globs = [_glob_from_root(ws, glob) for glob in _checked_lines(ws, asked.for_paths, "glob")]
        memory = replace(memory, for_paths=tuple(dict.fromkeys(globs)))
    if asked.for_commands is not None:
        memory = replace(
            memory, for_commands=tuple(dict.fromkeys(_checked_lines(ws, asked.for_commands, "command")))
        )
    return memory if asked.pin is None else replace(memory, pinned=asked.pin)


def check_pins(ws: Workspace, memory: Memory) -> None:
    """A pin is a promise, so one that could not be kept is refused."""
    if not memory.pinned:
        return
    others = (other for other in pins.pinned(ws) if text_digest(other.text) != text_digest(memory.text))
    kept = [memory, *(other for other in others if other.id not in (memory.id, *memory.supersedes))]
    if (total := sum(map(pins.bytes_of, kept))) > pins.MAX_PINNED_BYTES:
        raise InvalidInput(
            f"The pinned memories would take {total:,} bytes, and there is room for {pins.MAX_PINNED_BYTES:,}.",
            "Shorten it, or free one of those that `mnemo context` shows with `mnemo revise NAME --no-pin`.",
        )


def _glob_from_root(ws: Workspace, glob: str) -> str:
    """One that starts with `./`, `../` or the checkout's own path is typed as in a shell."""
    if ws.checkout.has_files and glob.startswith(("./", "../", f"{ws.checkout.root}/")):
        return f"/{ws.checkout.path_from_root(glob, ws.folder) or '**'}"
    return glob


def with_named_code(ws: Workspace, memory: Memory) -> Memory:
    """Also linked to the paths and symbols that its text names, and with the evidence for each code ref.

    A global memory has no checkout whose code it could name.
    """
    from mnemo.code.refs.anchors import named_in
    from mnemo.code.refs.staleness import with_evidence

    linked = {name for ref in memory.refs if ref.kind == "code" for name in (ref.symbol, ref.target)}
    linked |= set(_unlinked(memory))
    found = named_in(ws, memory.text) if memory.level == "project" else []
    named = [ref for ref in found if (ref.symbol or ref.target) not in linked]
    return with_evidence(ws, replace(memory, refs=distinct([*memory.refs, *named])) if named else memory)


def without_refs(ws: Workspace, memory: Memory, specs: Iterable[str]) -> Memory:
    """A path takes every ref into that file. What the text names is noted, so that it is not linked again."""
    from mnemo.code.refs.tracking import spelled

    for spec in specs:
        gone = [ref for ref in memory.refs if _is_meant(ws, ref, spec)]
        if not gone:
            own = ", ".join(spelled(ref) for ref in memory.refs if ref.kind == "code") or "no code"
            raise NotFound(f"{memory.name} has no ref to {ws.redact(spec)[:200]}.", f"It refers to {own}.")
        names = [ref.symbol or ref.target for ref in gone if ref.kind == "code"]
        unlinked = {UNLINKED: list(dict.fromkeys([*_unlinked(memory), *names]))} if names else {}
        kept = tuple(ref for ref in memory.refs if ref not in gone)
        memory = replace(memory, refs=kept, extra={**memory.extra, **unlinked})
    return memory


def _is_meant(ws: Workspace, ref: Ref, spec: str) -> bool:
    from mnemo.code.names import dotted, ends_with

    if ref.kind != "code":
        return ref.target == episode_id(spec) or (len(spec) >= SHORT_ID and ref.target.startswith(spec))
    typed = code_ref(spec)
    if ref.symbol and ends_with(ref.symbol, dotted(spec)):
        return True
    if typed.symbol and not ends_with(ref.symbol or "", dotted(typed.symbol)):
        return False
    paths = (typed.target, ws.checkout.path_from_root(typed.target, ws.folder))
    return ref.target in paths and typed.start_line in (None, ref.start_line)


def _unlinked(memory: Memory) -> list[str]:
    written = memory.extra.get(UNLINKED) or []
    return list(map(str, written if isinstance(written, list | tuple) else [written]))


def _parse_ref(ws: Workspace, spec: str) -> Ref:
    from mnemo.code.refs.anchors import anchor

    if not spec:
        raise InvalidInput("A ref is empty.", _REF_HINT)
    path = spec.partition(":")[0]
    if not (ws.checkout.exists(ws.folder / path) or ws.checkout.exists(path)):
        if episode := ws.stores("project")[0].episode(episode_id(spec)):
            return Ref("episode", episode.id)
        like_a_path = any(mark in spec for mark in "./\\:")
        try:
            return Ref("memory", resolve(ws, spec, exact=like_a_path).id)
        except NotFound:
            if not like_a_path:
                raise NotFound(f"No memory or file is named {ws.redact(spec)[:80]!r}.", _REF_HINT) from None
    return anchor(ws, ws.redact(spec))


_LABEL_HINT = f"Give at most {MAX_LABELS}, each of at most {MAX_LABEL_CHARACTERS} characters."
_REF_HINT = "A ref is a memory's name, PATH, PATH:START:END or PATH::Symbol."
