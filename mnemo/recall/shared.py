"""A shared memory comes from a repository, which is not trusted. It never stands in the way of a person's own."""

from mnemo.records import Memory, text_digest
from mnemo.workspace import Workspace


def is_repeated(ws: Workspace, memory: Memory) -> bool:
    """Whether it is shared, and the person has a memory of their own with its text or its id."""
    stores = ws.stores(shared=False) if memory.is_shared else []
    same = (
        it for store in stores for it in (*store.with_text(text_digest(memory.text)), *store.get([memory.id]))
    )
    return any(it.status != "archived" for it in same)
