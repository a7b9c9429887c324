"""A memory's refs as a reply shows them."""

from mnemo.records import GLOBAL, Memory, Ref
from mnemo.results import CodeRef, RecordRef
from mnemo.workspace import Workspace

DELIBERATE = (None, "named")
"""The relations of refs that the writer made. mnemo draws the others by likeness or by use."""


def describe(ws: Workspace, memory: Memory, *, briefly: bool = False) -> list[CodeRef | RecordRef]:
    """Code refs with where their code is today, and memory refs with their names, in the order stored.

    `briefly` looks up only the names of deliberate refs.
    """
    if not memory.refs:
        return []
    wanted = [
        r.target for r in memory.refs if r.kind == "memory" and (not briefly or r.relation in DELIBERATE)
    ]
    names: dict[str, str] = {}
    for scope in dict.fromkeys((memory.scope, ws.project.id, GLOBAL)):
        if missing := [id for id in wanted if id not in names]:
            names |= {found.id: found.name for found in ws.store(scope).get(missing)}
    return [
        _code(ws, memory, ref)
        if ref.kind == "code"
        else RecordRef(
            kind=ref.kind, id=ref.target, name=names.get(ref.target), relation=ref.relation, turn=ref.turn
        )
        for ref in memory.refs
    ]


def is_about_this_checkout(ws: Workspace, memory: Memory) -> bool:
    return memory.scope in (ws.project.id, GLOBAL)


def _code(ws: Workspace, memory: Memory, ref: Ref) -> CodeRef:
    if not is_about_this_checkout(ws, memory):
        return CodeRef(
            path=ref.target,
            start_line=ref.start_line,
            end_line=ref.end_line,
            symbol=ref.symbol,
            state="unchecked",
        )
    from mnemo.code.anchors import locate

    return locate(ws, ref)
