"""One level in PostgreSQL, as one user sees it: the project's shared memories and their own private rows."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import orjson

from mnemo import dates
from mnemo.errors import Forbidden, StorageError
from mnemo.records import EVERYTHING, GLOBAL, Change, Episode, Filter, Memory, Turn, text_digest
from mnemo.storage import intake
from mnemo.storage.backend import POSITION_BITS, STORED, Collection, Keys, Order
from mnemo.storage.deletions import Erased
from mnemo.storage.postgres.history import VISIBLE, PostgresHistory
from mnemo.storage.postgres.schema import SHARED
from mnemo.storage.postgres.search import PostgresIndex, open_section, share_vectors, write_passages
from mnemo.storage.postgres.server import Server
from mnemo.text import passages
from mnemo.text.passages import Passage

_ORDER = {"newest": "created_at DESC, number DESC", "strongest": "strength DESC, created_at DESC"}
_INDEXED_AT_ONCE = 500
_SELECTIONS_KEPT = 16
_COLUMNS = "owner name status type branch confirmed created_at strength digest labels record passages".split()  # noqa: SIM905
_PUT = (
    f"INSERT INTO memories (scope, id, revision, {', '.join(_COLUMNS)}) "
    f"VALUES (%s, %s, %s{', %s' * len(_COLUMNS)}) ON CONFLICT (scope, id) DO UPDATE SET "
    f"revision = greatest(memories.revision, excluded.revision), {', '.join(f'{c} = excluded.{c}' for c in _COLUMNS)}"
)


class PostgresStore(PostgresHistory):
    """Implements `Store`, where each method's contract is stated."""

    def __init__(self, server: Server, scope: str, user: str, personal: bool) -> None:
        super().__init__(server, scope, user, personal)
        names: tuple[Collection, ...] = (*STORED, "outcomes")
        self._indexes = {name: PostgresIndex(server, self._key, name, user) for name in names}
        self._selections: dict[object, Keys] = {}
        self._held = threading.local()

    def refresh(self, *, thorough: bool = False) -> list[str]:
        for index in self._indexes.values():
            index.invalidate()
        if thorough and self._derived("passages").get("version") != passages.VERSION:
            with suppress(StorageError):  # A role may be allowed only to read.
                self._index_again()
        return []

    def sweep_is_due(self) -> bool:
        return False

    @contextmanager
    def writing(self) -> Iterator[None]:
        if getattr(self._held, "lock", False):
            yield
            return
        try:
            with self._server.transaction():
                self._server.lock(self._key)
                self._held.lock = True
                self.refresh()
                if not self.state("created"):
                    self.set_state("created", {"at": dates.stamp(dates.now())})
                yield
        finally:
            self._held.lock = False
            self.refresh()

    @contextmanager
    def consolidating(self) -> Iterator[None]:
        with self._server.holding(f"{self._key} consolidate"):
            self.refresh()
            yield

    def index(self, collection: Collection) -> PostgresIndex:
        return self._indexes[collection]

    def select(self, collection: Collection, where: Filter) -> Keys:
        """Agents repeat a filter, so its keys are kept until the collection changes."""
        index = self._indexes[collection]
        name = (collection, where, *(section.revision for section in index.sections))
        if (keys := self._selections.get(name)) is None:
            if collection == "memories":
                keys = self._memory_keys(where)
            else:
                conditions, values = self._conditions(where, "passages.time", "passages.time", episodes=True)
                keys = index.keys_where(
                    f"EXISTS (SELECT FROM episodes WHERE id = passages.id AND {conditions})", values
                )
            self._selections = dict([*self._selections.items(), (name, keys)][-_SELECTIONS_KEPT:])
        return keys

    def get(self, ids: Iterable[str]) -> list[Memory]:
        ids = list(ids)
        found = {memory.id: memory for memory in self._memories("id = ANY(%s)", [ids])} if ids else {}
        return [found[id] for id in ids if id in found]

    def named(self, name: str, *, partly: bool = False) -> list[Memory]:
        condition = "(starts_with(id, %s) OR strpos(name, %s) > 0)" if partly else "(id = %s OR name = %s)"
        return self._memories(condition, [name, name.casefold()])

    def with_text(self, digest: str) -> list[Memory]:
        return self._memories("digest = %s", [digest])

    def referring_to(self, kind: str, targets: Sequence[str] | None = None) -> list[Memory]:
        labels = [kind] if targets is None else [f"{kind} {target}" for target in targets]
        return self._memories("status != 'archived' AND labels && %s", [labels])

    def ref_targets(self, kind: str) -> list[str]:
        sql = f"SELECT DISTINCT unnest(labels) FROM memories WHERE {VISIBLE} AND labels && %s"
        labels = (label.partition(" ") for (label,) in self._server.query(sql, [*self._visible, [kind]]))
        return [target for its_kind, _, target in labels if its_kind == kind and target]

    def memories(
        self, where: Filter, order: Order = "newest", limit: int | None = None, offset: int = 0
    ) -> list[Memory]:
        conditions, values = self._conditions(where)
        return self._memories(
            f"{conditions} ORDER BY {_ORDER[order]} LIMIT %s OFFSET %s", [*values, limit, offset]
        )

    def count(self, where: Filter) -> int:
        conditions, values = self._conditions(where)
        return int(self._server.query(f"SELECT count(*) FROM memories WHERE {conditions}", values)[0][0])

    def stored_bytes(self) -> int:
        sql = (
            f"SELECT (SELECT sum(octet_length(record)) FROM memories WHERE {VISIBLE}), "
            f"(SELECT sum(octet_length(record) + octet_length(turns)) FROM episodes WHERE {VISIBLE})"
        )
        return sum(size or 0 for size in self._server.query(sql, self._visible * 2)[0])

    def changed_since(self, mark: str | None, limit: int | None = None) -> tuple[list[str], str]:
        # Writers of a scope take turns, so its revisions are committed in order. A mark that came
        # with an archive from another store names that store, and is not trusted.
        origin = f"{self._key}/{self._server.identity}"
        marked_origin, _, revision = (mark or "").rpartition(":")
        since = int(revision) if marked_origin == origin else -1
        sql = f"SELECT id, revision FROM memories WHERE {VISIBLE} AND revision > %s AND status != 'archived'"
        first = f"FETCH FIRST {limit:d} ROWS WITH TIES" if limit else ""
        rows = self._server.query(f"{sql} ORDER BY revision {first}", [*self._visible, since])
        return [id for id, _ in rows], f"{origin}:{rows[-1][1] if rows else since}"

    def put(self, memories: Sequence[Memory], action: str, actor: str) -> list[Memory]:
        if not memories:
            return []
        wanted = {m.id: intake.redacted_memory(self._signed(m), self.personal) for m in memories}
        with self.writing():
            placed = self._placements("memories", list(wanted))
            earlier = {memory.id: memory for memory in self.get(wanted)}
            if placed.keys() - earlier.keys():
                raise Forbidden(
                    "A memory with that id is private to another user.", "Import it without its id."
                )
            stored = intake.with_free_names(wanted, earlier, self._holders_of(wanted.values()))
            owners = {id: self._owner(m, placed[id][1] if id in placed else None) for id, m in stored.items()}
            revision = self._server.query("SELECT nextval('revisions')")[0][0]
            found = {id: intake.memory_passages(memory) for id, memory in stored.items()}
            rows = []
            for id, memory in stored.items():
                arrives = id not in placed or placed[id][1] != owners[id]
                news = arrives or intake.is_news(earlier[id], memory)
                rows.append(
                    [self._key, id, revision if news else 0, *_columns(memory, owners[id]), len(found[id])]
                )
            self._server.many(_PUT, rows)
            revised = (old for id, old in earlier.items() if intake.is_new_version(old, stored[id]))
            self._keep_versions([(old, placed[old.id][1]) for old in revised])
            changed = (id for id, memory in stored.items() if intake.is_journalled(earlier.get(id), memory))
            self._record_changes([(Change(dates.now(), actor, action, id), owners[id]) for id in changed])
            self._index_passages("memories", found, placed)
        return [stored[memory.id] for memory in memories]

    def hand_over(self, target: object, ids: Mapping[str, str]) -> None:
        """A row holds nothing but its record."""

    def purge(self, ids: Sequence[str], actor: str, *, scrub: bool = True) -> None:
        if not ids:
            return
        with self.writing():
            for table in STORED:
                placed = {
                    id: p for id, p in self._placements(table, ids).items() if p[1] in (SHARED, self._user)
                }
                if table == "episodes" and placed:
                    self._index_episodes([replace(it, archived=True) for it in self.episode_headers(placed)])
                self._server.query(
                    f"DELETE FROM {table} WHERE {VISIBLE} AND id = ANY(%s)", [*self._visible, list(ids)]
                )
                self._record_changes(
                    [(Change(dates.now(), actor, "purge", id), p[1]) for id, p in placed.items()]
                )
                if table == "memories" and placed:
                    self._drop_pairs(list(placed))
                    self._index_passages(table, {id: [] for id in placed}, placed)
                    self._server.query(
                        "DELETE FROM versions WHERE scope = %s AND id = ANY(%s)", [self._key, list(placed)]
                    )

    def erase(self, erased: Erased, actor: str, *, dry_run: bool = False) -> dict[str, str]:
        with nullcontext() if dry_run else self.writing():
            earlier = {id: self.versions(id) for id in self.versioned()}
            versions = {
                old.id: [erased.memory(it, history) for it in history]
                for old in self.memories(EVERYTHING)
                if erased.memory(old, history := earlier.get(old.id, [])) != old
                or any(erased.memory(it, history) != it for it in history)
            }
            said = filter(None, (self.episode(listed.id) for listed in self.episodes(EVERYTHING)))
            episodes = [new for old in said if (new := erased.episode(old)) != old]
            if not dry_run:
                self.put(
                    [erased.memory(it, earlier.get(it.id, [])) for it in self.get(versions)], "erase", actor
                )
                self._replace_versions(versions)
                self.put_episodes(episodes, actor)
        return dict.fromkeys(versions, "memory") | {episode.id: "conversation" for episode in episodes}

    def put_episodes(self, episodes: Sequence[Episode], actor: str, *, scrub: bool = False) -> None:
        clean = [
            intake.redacted_episode(replace(e, scope=self.scope, path=None), self.personal) for e in episodes
        ]
        if not clean:
            return
        with self.writing():
            self._server.many(
                "INSERT INTO episodes (scope, owner, id, status, branch, started_at, ended_at, record, turns) "
                "VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT (scope, owner, id) DO UPDATE SET "
                "(status, branch, started_at, ended_at, record, turns) = (excluded.status, excluded.branch, "
                "excluded.started_at, excluded.ended_at, excluded.record, excluded.turns)",
                ([self._key, self._user, *_episode_columns(episode)] for episode in clean),
            )
            self._record_changes([(Change(dates.now(), actor, "episode", e.id), self._user) for e in clean])
            self._index_episodes(clean)

    def episode(self, id: str) -> Episode | None:
        sql = f"SELECT record, turns FROM episodes WHERE {VISIBLE} AND id = %s"
        for record, turns in self._server.query(sql, [*self._visible, id]):
            said = (
                Turn(**it | {"time": datetime.fromisoformat(it["time"]), "files": tuple(it.get("files", ()))})
                for it in orjson.loads(turns)
            )
            return replace(intake.decode_listed_episode(record), turns=tuple(said))
        return None

    def episodes(self, where: Filter, limit: int | None = None, offset: int = 0) -> list[Episode]:
        conditions, values = self._conditions(where, "started_at", "ended_at", episodes=True)
        sql = f"SELECT record FROM episodes WHERE {conditions} ORDER BY ended_at DESC LIMIT %s OFFSET %s"
        return [
            intake.decode_listed_episode(row[0]) for row in self._server.query(sql, [*values, limit, offset])
        ]

    def episode_headers(self, ids: Iterable[str]) -> list[Episode]:
        sql = f"SELECT record FROM episodes WHERE {VISIBLE} AND id = ANY(%s)"
        return [
            intake.decode_listed_episode(row[0])
            for row in self._server.query(sql, [*self._visible, list(ids)])
        ]

    def _memory_keys(self, where: Filter) -> Keys:
        """From each memory's number and its count of passages, which one index holds."""
        conditions, values = self._conditions(where)
        sql = (
            f"SELECT string_agg(int8send(number) || int8send(passages), '') FROM memories WHERE {conditions}"
        )
        packed = self._server.query(sql, values)[0][0] or b""
        numbers, counts = np.frombuffer(packed, ">i8").astype(np.int64).reshape(-1, 2).T
        starts = (numbers << POSITION_BITS) - (counts.cumsum() - counts)
        return np.sort(starts.repeat(counts) + np.arange(counts.sum()))

    def _signed(self, memory: Memory) -> Memory:
        author = memory.author if self.scope == GLOBAL else memory.author or self._user
        return replace(memory, scope=self.scope, author=author, path=None)

    def _owner(self, memory: Memory, owner: str | None) -> str:
        """A memory is shared once it is long-term and confirmed. Being forgotten shares nothing."""
        if owner == SHARED or (self.scope != GLOBAL and memory.status == "active" and memory.confirmed):
            return SHARED
        return self._user

    def _holders_of(self, memories: Iterable[Memory]) -> intake.NameHolders:
        """The names that these may be given, looked up at once."""
        names = [name.casefold() for m in memories for name in intake.candidate_names(m.name, m.id)]
        sql = f"SELECT name, id FROM memories WHERE {VISIBLE} AND status != 'archived' AND name = ANY(%s)"
        holders = defaultdict(list)
        for name, id in self._server.query(sql, [*self._visible, names]):
            holders[name].append(id)
        return holders.__getitem__

    def _placements(self, table: Collection, ids: Sequence[str]) -> dict[str, tuple[int, str]]:
        """The number and the owner of each record. Memories' ids are unique across users; episodes' are not."""
        sql = (
            f"SELECT id, number, owner FROM {table} WHERE scope = %s AND id = ANY(%s) AND (owner = %s OR %s)"
        )
        rows = self._server.query(sql, [self._key, list(ids), self._user, table == "memories"])
        return {id: (number, owner) for id, number, owner in rows}

    def _index_again(self) -> None:
        """An earlier release may have made other passages. Those that are the same keep their vectors."""
        ids = [it.id for it in self.memories(Filter())]
        for start in range(0, len(ids), _INDEXED_AT_ONCE):
            with self.writing():
                found = {
                    it.id: intake.memory_passages(it)
                    for it in self.get(ids[start : start + _INDEXED_AT_ONCE])
                }
                self._index_passages("memories", found, {})
                self._server.many(
                    "UPDATE memories SET passages = %s WHERE scope = %s AND id = %s AND passages != %s",
                    [[len(own), self._key, id, len(own)] for id, own in found.items()],
                )
        for listed in self.episodes(Filter()):
            with self.writing():
                self._index_episodes(list(filter(None, [self.episode(listed.id)])))
        self._set_derived("passages", {"version": passages.VERSION})

    def _index_episodes(self, episodes: Sequence[Episode]) -> None:
        found = {episode.id: intake.passages_of(episode) for episode in episodes}
        for collection in ("episodes", "outcomes"):
            self._index_passages(collection, {id: it[collection] for id, it in found.items()}, {})

    def _index_passages(
        self, table: Collection, found: dict[str, list[Passage]], before: dict[str, tuple[int, str]]
    ) -> None:
        """Put each record's passages in its owner's section, and take them out of the one it has left."""
        now = self._placements("episodes" if table == "outcomes" else table, list(found)) if found else {}
        sections: dict[str, dict[str, tuple[int, Sequence[Passage]]]] = defaultdict(dict)
        for id, (number, owner) in before.items():
            sections[owner][id] = (number, ())
        for id, (number, owner) in now.items():
            if owner in (SHARED, self._user):
                sections[owner][id] = (number, found[id])
        numbers = {owner: open_section(self._server, self._key, table, owner) for owner in sorted(sections)}
        newly_shared = [id for id, place in now.items() if before.get(id, place) != place]
        for owner, section in numbers.items():
            write_passages(self._server, section, sections[owner])
            if owner == SHARED and newly_shared:
                share_vectors(self._server, numbers[self._user], section, newly_shared)
        self.refresh()

    def _memories(self, condition: str, values: Sequence[Any]) -> list[Memory]:
        rows = self._server.query(
            f"SELECT record FROM memories WHERE {VISIBLE} AND {condition}", [*self._visible, *values]
        )
        return [intake.decode_memory(record) for (record,) in rows]

    def _conditions(
        self, where: Filter, start: str = "created_at", end: str = "created_at", *, episodes: bool = False
    ) -> tuple[str, list[Any]]:
        given: dict[str, Any] = {
            "status = ANY(%s)" if len(where.statuses) != 1 else "status = (%s::text[])[1]": list(
                where.statuses
            ),
            "branch = %s": where.branch,
            f"{end} >= %s": where.since,
            f"{start} <= %s": where.until,
        }
        if episodes:
            given["%s"] = not (where.types or where.tags)
        else:
            given["type = ANY(%s)"] = list(where.types) or None
            given["confirmed = %s"] = where.confirmed
            # The source has no column. It is the record's first key of that name, and texts escape their quotes.
            given["""(substring(record FROM ',"source":"([a-z]+)"') = 'learn') = %s"""] = where.learned
        given = {condition: value for condition, value in given.items() if value is not None}
        conditions, values = [VISIBLE, *given], [*self._visible, *given.values()]
        if where.tags and not episodes:
            # A row that the first release wrote is labelled with its tags as they were typed.
            conditions.append("(labels @> %s OR labels @> %s)")
            values += [[f"tag {tag.casefold()}" for tag in tags] for tags in (where.wanted_tags, where.tags)]
        return " AND ".join(conditions), values


def _columns(memory: Memory, owner: str) -> list[Any]:
    labels = intake.labels(memory)
    return [
        *(owner, memory.name.casefold(), memory.status, memory.type, memory.branch, memory.confirmed),
        *(memory.created_at, memory.strength, text_digest(memory.text)),
        sorted({kind for kind, _ in labels} | {f"{kind} {label}" for kind, label in labels}),
        intake.encode(memory).decode(),
    ]


def _episode_columns(episode: Episode) -> list[Any]:
    return [
        *(episode.id, "archived" if episode.archived else "active", episode.branch),
        *(episode.started_at, episode.ended_at),
        intake.encode(replace(episode, turns=())).decode(),
        orjson.dumps(episode.turns).decode(),
    ]
