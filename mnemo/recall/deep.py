"""`--deep`: let a cross-encoder read the cue beside each of the best turns."""

import numpy as np

from mnemo.embedding.rerank import rerank
from mnemo.errors import ModelUnavailable
from mnemo.recall import weights
from mnemo.recall.cue import Cue
from mnemo.recall.hits import Hit, ranked
from mnemo.workspace import Workspace

READ = 24
_CONTEXT_CHARACTERS = 160


def reread(ws: Workspace, turns: list[Hit], cue: Cue) -> None:
    """Reorder the best turns. The scores that they had are handed out again, so the floor means the same."""
    read = ranked(turns)[:READ]
    try:
        logits = rerank(cue.text, [_in_context(hit) for hit in read], ws.env, ws.progress)
    except ModelUnavailable as error:
        ws.warn(f"--deep had no effect. {error}")
        return
    scores = [hit.evidence for hit in read]
    merit = {hit: hit.evidence + weights.DEEP * logit for hit, logit in zip(read, logits, strict=True)}
    for hit, evidence in zip(sorted(read, key=lambda hit: -merit[hit]), scores, strict=True):
        hit.move_to(evidence, "deep")


def _in_context(hit: Hit) -> str:
    """A turn after the end of the one before it, which often holds the question."""
    assert hit.store and hit.passage
    before = hit.store.index("episodes").passages(np.array([hit.passage.key - 1]))
    return " ".join(
        [*(found.text[-_CONTEXT_CHARACTERS:] for found in before), f"{hit.passage.speaker}: {hit.text}"]
    )
