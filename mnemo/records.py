"""What mnemo stores, as plain data. `spec/storage.md` gives the same records as files."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, get_args

MemoryType = Literal["user", "feedback", "project", "reference"]
MEMORY_TYPES: tuple[MemoryType, ...] = get_args(MemoryType)
Level = Literal["project", "global"]
Status = Literal["inbox", "active", "archived"]
Relation = Literal["named", "similar", "associated", "conflicts", "siblings"]
ArchivedFor = Literal["forgotten", "superseded", "merged", "faded", "withdrawn", "shared"]
SourceKind = Literal["memorize", "import", "hand", "note", "capture", "curator", "learn"]

GLOBAL = "global"
"""The scope of global memories. A project's is its id, which ends in a hash."""

CHECKOUT = "@"
"""How the scope of a checkout's shared memories starts. Their store is in the home, on either backend."""
SHARED_FOLDER = ".mnemo"

SYNCED = "sync"
"""In the journal, the mark for a checkout of another home."""

USER, ASSISTANT = ROLES = ("user", "assistant")
"""Speakers that are not names."""

SHORT_ID = 8
"""The characters of a memory's id that an agent is shown."""
MAX_TURN_FILES = 200
MAX_TEXT_BYTES = 1 << 20
MAX_STABILITY_DAYS = 36500
TIME_FIELDS = ("created_at", "updated_at", "arrived_at", "last_accessed", "last_matched")
LIST_FIELDS = ("tags", "triggers", "for_paths", "for_commands", "consolidated_from", "supersedes")
"""The fields of a `Memory` that hold a moment, and those that hold strings."""

_TAG_SIGN = r"^(?:[#＃+]+ ?(?=[^\W\d])|[@-] ?(?=[^\W\d]{2}[^/]*$))"
"""`@types/node`, `-O2` and `#123` keep their signs, which are part of what they name."""


@dataclass(frozen=True, slots=True)
class Ref:
    """An edge from a memory to another memory, to an episode, or to code."""

    kind: Literal["memory", "episode", "code"]
    target: str
    """A memory's or an episode's id, or a path from the checkout's root."""
    relation: Relation | None = None
    """Why mnemo drew the edge. None when the writer gave it."""
    weight: float | None = None
    turn: str | None = None
    symbol: str | None = None
    start_line: int | None = None
    end_line: int | None = None
    digest: str | None = None
    """Hash of the code as it stood when the ref was set or last confirmed, or a `pair_digest`."""
    commit: str | None = None

    @property
    def identity(self) -> tuple[str, str, str | int | None]:
        """Two refs with the same identity point at the same thing."""
        return self.kind, self.target, self.symbol or self.start_line


@dataclass(frozen=True, slots=True)
class Memory:
    """A note in the inbox, a long-term memory, or an archived one."""

    id: str
    name: str
    text: str
    type: MemoryType
    scope: str
    created_at: datetime
    status: Status = "active"
    source: SourceKind = "memorize"
    description: str = ""
    tags: tuple[str, ...] = ()
    triggers: tuple[str, ...] = ()
    """Phrases that should bring this memory to mind, searched like its text."""
    pinned: bool = False
    """Every conversation opens with it, whole."""
    for_paths: tuple[str, ...] = ()
    """It comes with any file that one of these globs matches."""
    for_commands: tuple[str, ...] = ()
    """It comes before a shell command that runs one of these."""
    refs: tuple[Ref, ...] = ()
    branch: str | None = None
    author: str | None = None
    confirmed: bool = True
    """False for what was captured automatically, until a person approves it."""
    updated_at: datetime | None = None
    """When the text, type, tags or status last changed."""

    strength: float = 0.5
    stability: float | None = None
    access_count: int = 0
    last_accessed: datetime | None = None
    last_matched: datetime | None = None
    """When a hook last matched it: use that holds off decay, but does not strengthen."""
    arrived_at: datetime | None = None
    """When it entered long-term memory. Decay counts from here, not from `created_at`."""

    importance: float | None = None
    novelty: float | None = None
    repeats: int = 0

    consolidated_from: tuple[str, ...] = ()
    supersedes: tuple[str, ...] = ()
    superseded_by: str | None = None
    archived_for: ArchivedFor | None = None

    extra: Mapping[str, Any] = field(default_factory=dict)
    """Frontmatter keys that mnemo does not know, kept as they were."""
    path: str | None = field(default=None, compare=False)
    """Its file, where the backend has one."""

    @property
    def level(self) -> Level:
        return "global" if self.scope == GLOBAL else "project"

    @property
    def is_shared(self) -> bool:
        """Whether it is a file of the checkout's, which anyone who can commit may have written."""
        return self.scope.startswith(CHECKOUT)

    @property
    def imported_from(self) -> str:
        """The file that it follows, until a person makes it their own. From the root, if that is in the checkout."""
        return str(self.extra.get("imported_from", "")) if self.source == "import" or self.is_shared else ""

    @property
    def edited_at(self) -> datetime:
        """When it was last written."""
        return self.updated_at or self.created_at

    @property
    def touched_at(self) -> datetime:
        """When it was last written, or entered long-term memory."""
        return max(filter(None, (self.created_at, self.updated_at, self.arrived_at)))

    @property
    def is_deliberate(self) -> bool:
        """Whether a person chose to keep it. Such a memory weakens, but is never archived automatically."""
        return self.source in ("memorize", "import", "hand")

    @property
    def is_learned(self) -> bool:
        """Whether `learn` drew it from the code. It says nothing that the code does not, so it is not injected."""
        return self.source == "learn"

    @property
    def is_offered(self) -> bool:
        """Whether it is learned and still in the inbox, from where it lapses unless it is used."""
        return self.is_learned and self.status == "inbox"

    @property
    def version(self) -> str:
        """Changes with whatever an editor shows of it, and not with use."""
        return derived_id(
            repr((self.text, self.type, self.tags, self.pinned, self.for_paths, self.for_commands))
        )

    def archived(self, reason: ArchivedFor, at: datetime, successor: str | None = None) -> "Memory":
        return replace(self, status="archived", archived_for=reason, superseded_by=successor, updated_at=at)

    def restored(self, at: datetime) -> "Memory":
        """It starts to fade afresh."""
        return replace(
            self, status="active", archived_for=None, superseded_by=None, arrived_at=at, updated_at=at
        )


@dataclass(frozen=True, slots=True)
class Turn:
    id: str
    speaker: str
    text: str
    time: datetime
    files: tuple[str, ...] = ()
    """What the agent edited after this turn and before the next, as paths from the checkout's root."""

    def with_files(self, files: Iterable[str]) -> "Turn":
        return replace(self, files=tuple(dict.fromkeys((*self.files, *files)))[:MAX_TURN_FILES])


def is_edited_path(path: str) -> bool:
    """Whether it may stand among a turn's files: one line of text that leads to a file in the checkout."""
    return len(path) <= 1024 and path.isprintable() and {"", ".", "..", ".git"}.isdisjoint(path.split("/"))


@dataclass(frozen=True, slots=True)
class Episode:
    """One conversation. Listings leave `turns` empty; `turn_count` is always right."""

    id: str
    session: str
    scope: str
    started_at: datetime
    ended_at: datetime
    turns: tuple[Turn, ...] = ()
    turn_count: int = 0
    title: str | None = None
    branch: str | None = None
    host: str | None = None
    report: str = ""
    archived: bool = False
    path: str | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Use:
    """Memories that came up together, recorded aside until `consolidate` folds them in."""

    at: datetime
    ids: tuple[str, ...]
    kind: Literal["recalled", "matched"] = "recalled"


@dataclass(frozen=True, slots=True)
class Deletion:
    """What remains of a purged memory or episode: enough to keep it from coming back, and no text."""

    id: str
    at: datetime
    digests: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Change:
    """One line of the journal: who did what to which record, never the text."""

    at: datetime
    actor: str
    action: str
    id: str

    @property
    def who(self) -> str:
        """The user, and the way in."""
        return self.actor.removesuffix(f" @{self.checkout}")

    @property
    def checkout(self) -> str:
        """A mark for the checkout that it was made in, which ends `actor`. Empty where that is not known."""
        return found[1] if (found := re.search(r"\) @(\w+)$", self.actor)) else ""


@dataclass(frozen=True, slots=True)
class Filter:
    """Every condition must hold. A record has one of the `types` and all of the `tags`."""

    statuses: tuple[Status, ...] = ("inbox", "active")
    types: tuple[MemoryType, ...] = ()
    tags: tuple[str, ...] = ()
    branch: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    confirmed: bool | None = None
    learned: bool | None = None

    @property
    def wanted_tags(self) -> list[str]:
        """As they are indexed. A blank one matches nothing, so it never widens what `forget` takes."""
        return [tag.casefold() for typed in self.tags for tag in tags_in([typed]) or [typed]]

    def passes(self, memory: Memory) -> bool:
        """For a memory in hand. Backends apply the same conditions in their queries."""
        return (
            memory.status in self.statuses
            and memory.type in (self.types or MEMORY_TYPES)
            and set(self.wanted_tags) <= {tag.casefold() for tag in tags_in(memory.tags)}
            and self.branch in (None, memory.branch)
            and (self.since or memory.created_at) <= memory.created_at <= (self.until or memory.created_at)
            and self.confirmed in (None, memory.confirmed)
            and self.learned in (None, memory.is_learned)
        )


EVERYTHING = Filter(statuses=get_args(Status))
WRITTEN = Filter(learned=False)
"""The notes and active memories that a person or an agent wrote."""


def default_type(scope: str) -> MemoryType:
    return "user" if scope == GLOBAL else "project"


def code_ref(spec: str) -> Ref:
    """From `path`, `path::Symbol`, `path:LINE`, `path:START:END` or `path:START-END`."""
    path, _, symbol = spec.strip().partition("::")
    if not symbol and (lines := re.fullmatch(r"(.+?):(\d{1,9})(?:[:-](\d{1,9}))?", path)):
        return Ref("code", lines[1], start_line=int(lines[2]), end_line=int(lines[3] or lines[2]))
    return Ref("code", path, symbol=symbol or None)


def tags_in(written: Iterable[str]) -> list[str]:
    """The tags that were meant by `a, b` with any comma, `#a #b` or `["a", "b"]`, without blanks and repeats.

    Reading the result again changes nothing, so a tag is the same in the index, in its file and on another home.
    """
    first: dict[str, str] = {}
    for text in written:
        text = text.strip()
        listed = text[:1] + text[-1:] == "[]" and not text.startswith("[REDACTED:")
        for part in re.split(r"[,，、;；]|\s(?=[#＃])", text[1:-1] if listed else text):
            tag = " ".join(part.split())
            tag = tag.strip("\"' ") if listed else tag
            tag = re.sub(_TAG_SIGN, "", tag.strip("[]\"' ") if tag[:1] + tag[-1:] == "[]" else tag)
            if tag:
                first.setdefault(tag.casefold(), tag)
    return list(first.values())


def may_be_global(type: object) -> bool:
    """A fact about one project is not true of all."""
    return type != "project"


def new_id() -> str:
    return os.urandom(8).hex()


def derived_id(*parts: str) -> str:
    """An id that comes out the same on every run and machine."""
    return hashlib.blake2b("\0".join(parts).encode(errors="replace"), digest_size=8).hexdigest()


def text_digest(text: str) -> str:
    """Equal for texts that differ only in white space: the definition of a duplicate."""
    return hashlib.blake2b(" ".join(text.split()).encode(errors="replace"), digest_size=16).hexdigest()


def pair_digest(one: Memory, other: Memory) -> str:
    """Equal for two memories, in either order, until the text of one changes."""
    return derived_id(*sorted((text_digest(one.text), text_digest(other.text))))


def episode_id(session: str) -> str:
    return derived_id("episode", session)


def one_line(text: str, width: int = 100) -> str:
    line = " ".join(text[: 4 * width].split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def is_utf8(text: str) -> bool:
    """False for what Python makes of bytes that are no UTF-8, and for half a surrogate pair."""
    return text.isascii() or text.encode(errors="replace").decode() == text


def slug(text: str) -> str:
    """The first words of a text, fit to name a file anywhere."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text[:400]).lower().replace("'", ""))
    return "-".join(words[:7]).encode()[:72].decode(errors="ignore").rstrip("-") or "untitled"
