"""`--deep`: let a cross-encoder read the cue beside each of the best hits."""

from mnemo.embedding.rerank import rerank
from mnemo.errors import ModelUnavailable
from mnemo.recall import weights
from mnemo.recall.cue import Cue
from mnemo.recall.hits import Hit, ranked
from mnemo.workspace import Workspace

READ = 24


def reread(ws: Workspace, hits: list[Hit], cue: Cue) -> None:
    """Reorder the best turns. The scores that they had are handed out again, so the floor means the same."""
    read = ranked(hits)[:READ]
    texts = [
        f"{hit.passage.speaker}: {hit.text}" if hit.passage and hit.passage.speaker else hit.text
        for hit in read
    ]
    try:
        logits = rerank(cue.text, texts, ws.env, ws.progress)
    except ModelUnavailable as error:
        ws.warn(f"--deep had no effect. {error}")
        return
    merit = {hit: hit.evidence + weights.DEEP * logit for hit, logit in zip(read, logits, strict=True)}
    for hit, evidence in zip(
        sorted(read, key=lambda hit: -merit[hit]), [h.evidence for h in read], strict=True
    ):
        hit.move_to(evidence, "deep")
