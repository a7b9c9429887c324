"""`status`: counts, sizes, the model, and what the last consolidation did."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mnemo import __version__
from mnemo.code.learn import counts
from mnemo.records import Filter
from mnemo.storage.backend import Store
from mnemo.storage.code.rows import Counts
from mnemo.storage.home import TaskFailure
from mnemo.workspace import Workspace


@dataclass(frozen=True, slots=True)
class LevelStatus:
    inbox: int
    memories: int
    archived: int
    episodes: int
    bytes: int
    pending_vectors: int
    last_consolidation: Mapping[str, Any] | None


@dataclass(frozen=True, slots=True)
class HomeStatus:
    version: str
    home: str
    backend: str
    project: str
    project_id: str
    root: str
    model: str | None
    levels: Mapping[str, LevelStatus]
    code: Counts
    cache_bytes: int
    failures: list[TaskFailure]


def status(ws: Workspace) -> HomeStatus:
    project, everywhere = ws.stores(shared=False)
    levels = {"project": _level(ws, project), "global": _level(ws, everywhere)}
    return HomeStatus(
        version=__version__,
        home=str(ws.home.root),
        backend=ws.config.storage.backend,
        project=ws.project.name,
        project_id=ws.project.id,
        root=str(ws.checkout.root),
        model=ws.embedder.model if ws.embedder else None,
        levels=levels,
        code=counts(ws),
        cache_bytes=ws.home.cache_bytes(),
        failures=ws.home.failures(),
    )


def _level(ws: Workspace, store: Store) -> LevelStatus:
    sizes = [store.index("memories").size(), store.index("episodes").size()]
    last = store.state("consolidation")
    return LevelStatus(
        inbox=store.count(Filter(statuses=("inbox",))),
        memories=store.count(Filter(statuses=("active",))),
        archived=store.count(Filter(statuses=("archived",))),
        episodes=sizes[1].owners,
        bytes=store.stored_bytes(),
        pending_vectors=sum(size.pending for size in sizes) if ws.embedder else 0,
        last_consolidation={"at": last["ran_at"], **last["did"]} if "did" in last else None,
    )
