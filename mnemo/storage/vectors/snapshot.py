"""Building a snapshot from the rows, and loading one. Nothing is locked while either goes on."""

import math
from contextlib import suppress

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.selection import top
from mnemo.storage.backend import Keys
from mnemo.storage.vectors import files
from mnemo.storage.vectors.codes import Codes
from mnemo.storage.vectors.graph import Graph
from mnemo.storage.vectors.packing import Block, read, unpack
from mnemo.storage.vectors.table import State, VectorTable, no_snapshot

_SAMPLE = 2048
_BLOCK = 4096
_MOST_LONERS = 2048
_LONER_SHARE = 1 / 20
_COMPANY = 3
_GRAPH_SLACK = 1.25
"""A graph is built afresh once it would hold this many nodes for each live vector."""


def load_codes(table: VectorTable, state: State) -> Codes | None:
    # A newer snapshot may take the file away, and another turbovec may not read its format.
    with suppress(OSError, ValueError):
        keys, codes = files.verified(table, state, "keys"), files.verified(table, state, "codes")
        if keys and codes:
            return Codes.load(state.bits, keys, codes)
    return None


def load_graph(table: VectorTable, state: State) -> Graph | None:
    with suppress(ImportError, RuntimeError):
        if path := files.verified(table, state, "hnsw"):
            return Graph(state.dimension, path)
    return None


def build_codes(table: VectorTable, state: State, bits: int) -> Codes | None:
    """None when there is no row."""
    keys = np.sort(np.array(table.keys(), np.int64))
    sample = _sample(table, state, keys, _SAMPLE)
    if not len(sample):
        return None
    blocks = (read(table, state, keys[start : start + _BLOCK]) for start in range(0, len(keys), _BLOCK))
    codes = Codes.build(bits, sample, (_by_key(block) for block in blocks if len(block.keys)))
    return codes if len(codes.keys) else None


def save(table: VectorTable, state: State, bits: int, *, with_graph: bool) -> None:
    """Make the rows up to `state.last` the layer's snapshot, unless another has come since `state`."""
    fields = no_snapshot()
    name = str(fields["snapshot"])
    try:
        if codes := build_codes(table, state, bits):
            fields.update(covered=state.last, held=len(codes.keys), bits=bits)
            if with_graph or bits == 1:
                codes.loners = _loners(table, state, codes.keys)
            if with_graph:
                graph = _grown_graph(table, state)
                fields["held"] = max(len(codes.keys), len(graph))
                fields["hnsw_crc"] = files.write(table, name, "hnsw", graph.save)
            fields["keys_crc"] = files.write(table, name, "keys", codes.save_keys)
            fields["codes_crc"] = files.write(table, name, "codes", codes.save)
        with table.db.transaction():
            if table.state().snapshot == state.snapshot:
                table.update(**fields)
                files.sweep(table, lambda snapshot: snapshot != name)
    except OSError:
        pass  # A full disk, or a rival's sweep. The rows are whole, and the next fold tries again.
    finally:
        if table.state().snapshot != name:
            files.sweep(table, lambda snapshot: snapshot == name)


def _grown_graph(table: VectorTable, state: State) -> Graph:
    graph, after = load_graph(table, state), state.covered
    if graph is None or len(graph) + table.count_after(after) > state.size * _GRAPH_SLACK:
        graph, after = Graph(state.dimension), 0
    graph.reserve(table.count_after(after))
    for page in table.pages(state, after):
        graph.add(unpack(state, page))
    return graph


def _loners(table: VectorTable, state: State, keys: Keys) -> Keys:
    """The keys of the vectors that have the least company in a sample of the layer.

    A graph is walked from neighbour to nearer neighbour, and no such walk leads to the one fact that
    is unlike thousands of similar ones. Signs cannot say how far it stands out. So these are scanned too.
    """
    sample = _sample(table, state, keys, _SAMPLE // 4)
    owners, remoteness = [keys[:0]], [np.zeros(0, np.float32)]
    for page in table.pages(state, 0) if len(sample) >= _COMPANY else ():
        block = unpack(state, page)
        owners.append(block.keys)
        remoteness.append(-np.partition(block.vectors @ sample.T, -_COMPANY)[:, -_COMPANY])
    count = min(_MOST_LONERS, math.ceil(len(keys) * _LONER_SHARE))
    return np.concatenate(owners)[top(np.concatenate(remoteness), count)]


def _sample(table: VectorTable, state: State, keys: Keys, count: int) -> Vectors:
    drawn = np.random.default_rng(0).choice(keys, min(count, len(keys)), replace=False)
    return read(table, state, drawn).vectors


def _by_key(block: Block) -> Block:
    order = np.argsort(block.keys)
    return Block(block.serials[order], block.keys[order], block.vectors[order])
