"""`learn`: index a checkout, and offer the inbox's free slots to what is central in it."""

from pathlib import Path

from mnemo.code import learn as code
from mnemo.cognition import inbox
from mnemo.requests import Learn
from mnemo.workspace import Workspace


def learn(ws: Workspace, asked: Learn) -> code.Learned:
    """A path in another checkout learns that checkout."""
    target = (ws.folder / Path(asked.path).expanduser()).resolve() if asked.path else None
    if target and target.exists() and not target.is_relative_to(ws.checkout.root):
        ws = ws.elsewhere(target if target.is_dir() else target.parent)
    if asked.refresh:
        return code.relearn(ws, target, vectors=asked.vectors)
    slots = ws.config.inbox.capacity
    slots = slots if asked.capacity is None else min(slots, asked.capacity)
    learned, cues = code.learn(ws, target, attend=asked.attend, cues=slots, vectors=asked.vectors)
    inbox.offer(ws, cues)
    return learned
