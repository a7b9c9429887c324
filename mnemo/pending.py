"""Giving vectors to what lacks them. Text is stored and searchable by keyword first, and its vector is pending."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from mnemo.embedding.protocol import Progress, Vectors
from mnemo.storage.backend import SearchIndex
from mnemo.workspace import Workspace

if TYPE_CHECKING:
    from mnemo.storage.code.index import SharedVectors

EMBED_BATCH = 2048
EMBEDDED_AT_ONCE = 2500
"""A backlog up to this size is embedded before the search. A larger one is left to the background."""
_EMBEDDED_OF_BACKLOG = 16
_HURRIED_LIMIT = 256
"""Embedding that is limited to so few passages is part of a cue or a write, and someone is waiting for it."""


class HasPending(Protocol):
    """A store's search index, or a checkout's."""

    def pending(self, limit: int) -> list[tuple[int, str]]: ...

    def set_vectors(self, model: str, pending: Sequence[tuple[int, str]], vectors: Vectors) -> None: ...


class Filled(NamedTuple):
    passages: int
    computed: int
    """The vectors that the model made for them: one for each text that had none yet."""


def use_model(ws: Workspace, index: SearchIndex) -> bool:
    """Call before a store's vectors are read or written. Says whether this call's model may give it any.

    A project's own endpoint may not, and then leaves the vectors of the store's own model alone.
    """
    may_embed = ws.may_embed_for(index)
    if ws.embedder and index.size().passages:
        index.use_model(ws.embedder.model, replace=may_embed)
    return bool(ws.embedder) and may_embed


def embed_pending(
    ws: Workspace, indexes: Iterable[SearchIndex], limit: int | None = None, *, compact: bool = True
) -> int:
    """Give vectors to the stores' passages that lack them, up to `limit`, and return how many got one."""
    done = 0
    for index in indexes:
        if use_model(ws, index):
            total = done + index.size().pending
            filled = fill(ws, index, range(done, total if limit is None else min(total, limit)), limit=limit)
            done += filled.passages
            if compact and filled.passages:
                index.compact(quick=True)
    return done


def embed_backlog(ws: Workspace, indexes: Sequence[SearchIndex], *, hurried: bool) -> None:
    """Give vectors to the passages that lack them, or say that some still do."""
    pending = sum(index.size().pending for index in indexes if use_model(ws, index))
    if pending > (2 * _EMBEDDED_OF_BACKLOG if hurried else EMBEDDED_AT_ONCE):
        pending -= embed_pending(ws, indexes, _EMBEDDED_OF_BACKLOG)
        if ws.embedder:
            ws.ask_for("consolidate", "--index-only")
            ws.warn(
                f"{pending:,} passages have vectors pending and are found by keyword only. "
                "`mnemo consolidate --index-only` computes them."
            )
    elif pending:
        embed_pending(ws, indexes, pending)


def fill(
    ws: Workspace,
    index: HasPending,
    part: range,
    *,
    limit: int | None = None,
    shared: "SharedVectors | None" = None,
) -> Filled:
    """Give vectors to the newest `len(part)` pending passages. `part` places them in the job, for progress.

    No more than `limit` are computed, and none that `shared` holds. Each batch is stored as it is done.
    """
    hurried = limit is not None and limit <= _HURRIED_LIMIT
    passages = computed = 0
    for start in part[::EMBED_BATCH]:
        if not ws.embedder or not (pending := index.pending(min(EMBED_BATCH, part.stop - start))):
            break
        model, texts = ws.embedder.model, list(dict.fromkeys(text for _, text in pending))
        vectors = shared.get(model, texts) if shared else {}
        new = [text for text in texts if text not in vectors][: None if limit is None else limit - computed]
        progress = _progress(ws, start, len(new), part.stop)
        if new and (fresh := ws.embed(new, progress, hurried=hurried)) is not None:
            if shared:
                shared.put(model, new, fresh)
            # An endpoint may have come to serve another model under the same name.
            vectors = {text: it for text, it in vectors.items() if len(it) == fresh.shape[1]}
            vectors.update(zip(new, fresh, strict=True))
            computed += len(new)
        if ready := [(key, text) for key, text in pending if text in vectors]:
            import numpy as np

            index.set_vectors(model, ready, np.stack([vectors[text] for _, text in ready]))
            passages += len(ready)
    return Filled(passages, computed)


def _progress(ws: Workspace, before: int, batch: int, total: int) -> Progress:
    """Reports one batch as part of the whole job, and anything else, such as a download, as it is."""

    def report(task: str, done: int, of: int) -> None:
        ws.progress(task, *((before + done, total) if of == batch else (done, of)))

    return report
