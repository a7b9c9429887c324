"""One memory as one entry of injected text, and text cut to a size."""

from collections.abc import Sequence

from mnemo.records import Memory, Ref
from mnemo.text.frame import quoted
from mnemo.workspace import Workspace

ENTRY_BYTES = 700
_SHORT_ID = 8
_REFS_NAMED = 3
_LABEL_BYTES = 120


def size(text: str) -> int:
    """In UTF-8 bytes, which no host's count of characters exceeds. Codex's cap is in bytes."""
    return len(text.encode(errors="replace"))


def clipped(text: str, limit: int) -> str:
    """Stored text, quoted for the frame and marked where it was cut."""
    whole = quoted(text[: 2 * limit])
    if size(whole) <= limit and len(text) <= 2 * limit:
        return whole
    head = whole.encode(errors="replace")[: max(0, limit - size("…"))].decode(errors="ignore")
    word = head.rfind(" ")
    return (head[:word] if word > len(head) * 0.8 else head).rstrip() + "…"


def entry(
    ws: Workspace,
    memory: Memory,
    *,
    later: Sequence[str] = (),
    text: str | None = None,
    limit: int = ENTRY_BYTES,
    typed: bool = True,
) -> str:
    """Its date, id and marks, then its text or the part of it that is given."""
    marks = [memory.id[:_SHORT_ID]]
    marks += [memory.type] if typed else []
    marks += [] if memory.confirmed else ["unconfirmed"]
    marks += _code(ws, [ref for ref in memory.refs if ref.kind == "code"])
    marks += [f"see later {id[:_SHORT_ID]}" for id in later]
    label = " ".join(quoted(", ".join(marks)).split())
    shown = clipped(ws.redact((text or memory.text)[: 4 * limit]), limit)
    return f"- {memory.created_at.date()} ({label}): {shown}"


def _code(ws: Workspace, refs: Sequence[Ref]) -> list[str]:
    """Where its code is today, with whatever has gone stale first."""
    if not refs:
        return []
    from mnemo.code.anchors import locate

    places = sorted((locate(ws, ref) for ref in refs), key=lambda place: place.state in ("current", "moved"))
    return [
        f"{clipped('::'.join(filter(None, (place.path, place.symbol))), _LABEL_BYTES)} {place.state}"
        for place in places[:_REFS_NAMED]
    ]
