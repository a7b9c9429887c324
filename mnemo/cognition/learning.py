"""`learn`: index a checkout, and offer the inbox's free slots to what is central in it."""

from collections.abc import Sequence
from pathlib import Path

from mnemo.code import learn as code
from mnemo.cognition import inbox
from mnemo.errors import UsageError
from mnemo.workspace import Workspace


def learn(
    ws: Workspace, path: Path | None, *, attend: Sequence[str], capacity: int | None, vectors: bool
) -> code.Learned:
    """`capacity` is the most cues to offer. A path in another checkout learns that checkout."""
    if capacity is not None and capacity < 0:
        raise UsageError(f"A capacity of {capacity} is out of range.", "Give 0 or more.")
    target = (ws.folder / path.expanduser()).resolve() if path else None
    if target and target.exists() and not target.is_relative_to(ws.checkout.root):
        ws = ws.elsewhere(target if target.is_dir() else target.parent)
    slots = min(ws.config.inbox.capacity, ws.config.inbox.capacity if capacity is None else capacity)
    learned, cues = code.learn(ws, target, attend=attend, cues=slots, vectors=vectors)
    inbox.offer(ws, cues)
    return learned
