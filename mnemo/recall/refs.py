"""A memory's refs as a reply shows them."""

from mnemo.records import GLOBAL, Memory, Ref
from mnemo.results import CodeRef, RecordRef
from mnemo.workspace import Workspace


def describe(ws: Workspace, memory: Memory) -> list[CodeRef | RecordRef]:
    """Code refs with where their code is today, and memory refs with their names, in the order stored."""
    if not memory.refs:
        return []
    wanted = [ref.target for ref in memory.refs if ref.kind == "memory"]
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
