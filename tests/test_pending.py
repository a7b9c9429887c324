"""The one loop that gives vectors to what lacks them."""

from mnemo import Mnemo, pending


def test_batches_stop_at_the_limit_and_a_later_call_does_the_rest(memory, home, repo, monkeypatch):
    with monkeypatch.context() as without_model:
        without_model.setenv("MNEMO_EMBEDDING_PROVIDER", "none")
        for animal in ("zebra", "okapi", "walrus", "heron", "gecko"):
            Mnemo(home=home, project=repo).memorize(f"The {animal} service has its own queue")
    monkeypatch.setattr(pending, "EMBED_BATCH", 2)
    ws = memory.workspace()
    index = ws.stores("project")[0].index("memories")
    assert (pending.embed_pending(ws, [index], 3), index.size().pending) == (3, 2)
    assert (pending.embed_pending(ws, [index]), index.size().pending) == (2, 0)
