"""The storage seam: all that ranking and consolidation may ask of a backend."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeAlias

from mnemo.config.keys import Config
from mnemo.embedding.protocol import Vectors
from mnemo.project import Project
from mnemo.records import Change, Deletion, Episode, Filter, Memory, Use
from mnemo.storage.deletions import Erased

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Keys: TypeAlias = "NDArray[np.int64]"
Collection = Literal["memories", "episodes", "outcomes"]
"""An outcome has the key of its first passage among the episodes, and no vector."""
STORED: tuple[Collection, ...] = ("memories", "episodes")
"""The collections that hold records. Outcomes are derived from episodes."""
Order = Literal["newest", "strongest"]

POSITION_BITS = 20
"""A passage's key is `owner << POSITION_BITS | position`, where `owner` numbers its memory or episode.

So a passage's neighbours are `key - 1` and `key + 1`, and passages group by owner without a look-up.
"""


@dataclass(frozen=True, slots=True)
class Postings:
    """The passages that hold one term, in ascending order of key."""

    keys: Keys
    counts: Keys
    lengths: Keys
    """Each passage's number of terms, capped at 255."""


@dataclass(frozen=True, slots=True)
class IndexSize:
    owners: int
    passages: int
    terms: int
    pending: int
    """Passages that have no vector yet."""
    revision: int = field(default=0, compare=False)
    """Differs whenever a passage has changed."""
    vectors: int = field(default=0, compare=False)
    """Passages that have one. Those that neither have one nor are pending are found by keyword only."""


@dataclass(frozen=True, slots=True)
class Found:
    """An indexed passage. `owner` is the id of its memory or episode."""

    key: int
    owner: str
    text: str
    time: datetime
    turn: str | None
    speaker: str | None


class Pair(NamedTuple):
    """Two memories that were compared, by their ids."""

    earlier: str
    later: str
    likelihood: float
    """That the later makes the earlier false."""
    digest: str
    """The `pair_digest` of the two texts that this holds for."""


Judged: TypeAlias = dict[str, list[Pair]]
"""By the id of the later memory."""


class SearchIndex(Protocol):
    """Keywords and vectors over one store's memories and notes, its episodes or their outcomes.

    It finds candidates and counts. Scoring belongs to `mnemo.recall`.
    """

    def size(self) -> IndexSize: ...

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        """How many passages hold each term."""

    def postings(self, term: str) -> Postings: ...

    def nearest(self, vector: Vectors, k: int, within: "Keys | None" = None) -> "tuple[Keys, Vectors]":
        """The keys and cosines of the `k` nearest passages, best first."""

    def neighbours(self, vectors: Vectors, k: int) -> Keys:
        """For each of many stored texts' vectors, a row of keys among which its `k` nearest very likely are.

        They are in no order, and some may no longer exist.
        """

    def vectors(self, keys: Keys) -> Vectors:
        """One row a key, all zeros where it has no vector. No columns while there is no vector."""

    def passages(self, keys: Keys) -> list[Found]:
        """In the order of `keys`, leaving out those that do not exist."""

    def keys_of(self, owners: Sequence[str]) -> Keys:
        """The keys of these memories' or episodes' passages, ascending."""

    def use_model(self, model: str, *, replace: bool = True) -> None:
        """Make every vector of another model pending. Without `replace`, only hide them from this caller."""

    def pending(self, limit: int) -> list[tuple[int, str]]:
        """The key and the text to embed of passages that have no vector, newest first."""

    def set_vectors(self, model: str, pending: Sequence[tuple[int, str]], vectors: Vectors) -> None:
        """Keep the vectors of those of `pending` whose text and model are still the same."""

    def compact(self, *, quick: bool = False) -> None:
        """Move recent vectors into the codes and, unless `quick`, the graph. Near free when there are few."""


class Store(Protocol):
    """One level: the global memories, or one project's. A write is durable when it returns."""

    @property
    def scope(self) -> str: ...

    def refresh(self, *, thorough: bool = False) -> list[str]:
        """Take in what changed behind mnemo's back, and name what cannot be read."""

    def sweep_is_due(self) -> bool:
        """Whether the store is too large to be checked on every command, and wants a thorough refresh."""

    def writing(self) -> AbstractContextManager[None]:
        """Exclude other writers, for a read that decides a write. Re-entrant; hold it briefly."""

    def consolidating(self) -> AbstractContextManager[None]:
        """Exclude other runs of `consolidate`, and nothing else."""

    def index(self, collection: Collection) -> SearchIndex: ...

    def select(self, collection: Collection, where: Filter) -> Keys:
        """The keys of the memories' or episodes' passages that pass the filter, ascending."""

    def get(self, ids: Iterable[str]) -> list[Memory]:
        """In the order of `ids`, whatever their status, leaving out those that do not exist."""

    def named(self, name: str, *, partly: bool = False) -> list[Memory]:
        """Memories with this id or name; `partly`, with an id that starts, or a name that holds it."""

    def with_text(self, digest: str) -> list[Memory]:
        """Memories of any status whose `text_digest` this is."""

    def referring_to(self, kind: str, targets: Sequence[str] | None = None) -> list[Memory]:
        """Notes and active memories with a ref of this kind to any of `targets`, or to anything.

        The kind `conflicts` finds the refs that have that relation, and `symbol` code refs by their symbol.
        `pinned`, `for_path` and `for_command` find the memories that have those fields.
        """

    def ref_targets(self, kind: str) -> list[str]:
        """The distinct targets of refs of a kind, as `referring_to` takes them."""

    def memories(
        self, where: Filter, order: Order = "newest", limit: int | None = None, offset: int = 0
    ) -> list[Memory]: ...

    def count(self, where: Filter) -> int: ...

    def stored_bytes(self) -> int:
        """The size of its memories and episodes, without indexes and history."""

    def changed_since(self, mark: str | None, limit: int | None = None) -> tuple[list[str], str]:
        """The ids of notes and memories written, restored or edited by hand since `mark`, and a new mark.

        With `limit`, only the first so many, and any that were written together with the last of them.
        """

    def pairs(self, earlier: Sequence[str] | None = None) -> list[Pair]:
        """Those that were kept for these memories, or for all. Like the indexes, they are derived."""

    def keep_pairs(self, judged: Judged, progress: Mapping[str, Any]) -> None:
        """In place of all the pairs that these memories had as the later, and with how far comparing has come."""

    def pairs_progress(self) -> Mapping[str, Any]: ...

    def put(self, memories: Sequence[Memory], action: str, actor: str) -> list[Memory]:
        """Create or replace by id, and journal it. Returns them as stored: redacted, with a free name.

        When the text, type or tags change, the earlier version is kept.
        """

    def versions(self, id: str) -> list[Memory]:
        """Earlier versions, oldest first."""

    def purge(self, ids: Sequence[str], actor: str, *, scrub: bool = True) -> None:
        """Destroy memories with their versions and pairs, or episodes. `scrub` also wipes freed index pages.

        Versions go even where their memory's file was deleted by hand.
        """

    def hand_over(self, target: "Store", ids: Mapping[str, str]) -> None:
        """Give a store that has taken these records, each under its new id, what only their files hold.

        That is a person's comments, layout, unredacted secrets and links, in earlier versions too.
        """

    def erase(self, erased: Erased, actor: str, *, dry_run: bool = False) -> dict[str, str]:
        """Take strings out of every record and version, and keep no version of that change.

        Returns what held them, by id: `memory`, `conversation`, or `file` for a path that is no record.
        """

    def put_episodes(self, episodes: Sequence[Episode], actor: str, *, scrub: bool = False) -> None:
        """Create or replace by id, redacted."""

    def episode(self, id: str) -> Episode | None: ...

    def episodes(self, where: Filter, limit: int | None = None, offset: int = 0) -> list[Episode]:
        """Without their turns, the most recently ended first. They are `active` or `archived`."""

    def episode_headers(self, ids: Iterable[str]) -> list[Episode]:
        """Without their turns, leaving out those that do not exist."""

    def record_use(self, use: Use) -> None:
        """Never waits for a writer and never fails: where nothing can be written, the use is dropped."""

    def uses(self) -> list[Use]:
        """Every use that is not folded in yet, oldest first."""

    def folding_uses(self) -> AbstractContextManager[list[Use]]:
        """The uses so far, discarded if the block succeeds."""

    def record_deletions(self, deletions: Sequence[Deletion]) -> None: ...

    def deletions(self) -> list[Deletion]: ...

    def journal(self, id: str | None = None) -> list[Change]:
        """The changes to one record, or to all, oldest first."""

    def versioned(self) -> list[str]:
        """The ids of the memories that have earlier versions."""

    def add_history(self, versions: Sequence[Memory], changes: Sequence[Change]) -> None:
        """Take in earlier versions and journal lines from an archive, apart from those already here."""

    def states(self) -> list[str]:
        """The names that `state` has a document for."""

    def state(self, name: str) -> Mapping[str, Any]:
        """A small JSON document, empty until it is set. `created` has `at` once the store exists."""

    def set_state(self, name: str, value: Mapping[str, Any]) -> None: ...


class Backend(Protocol):
    """Shared by every command and thread of a process. Opening one writes nothing."""

    def store(self, scope: str, config: Config) -> Store:
        """An open store's settings never change. Callers whose settings differ each get their own."""

    def views_of_others(self, store: Store) -> list[Store]:
        """A store as each other user who has written to it sees it: for purging what was shared."""

    def projects(self) -> list[Project]: ...

    def save_project(self, project: Project) -> None:
        """Register a project. Its aliases are added to those already known."""

    def drop_project(self, id: str) -> None:
        """Unregister a project whose memories and episodes have been moved away."""

    def close(self) -> None: ...


def holding_rarest(index: SearchIndex, words: Iterable[str], most: int = 0) -> list[Found]:
    """The passages with the rarest of these terms, or the latest `most`. Any that holds them all is among them."""
    asked = list(set(words))
    count, rarest = min(zip(index.frequencies(asked), asked, strict=True)) if asked else (0, "")
    return index.passages(index.postings(rarest).keys[-most:]) if count else []
