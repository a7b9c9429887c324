import pytest

from mnemo import background
from mnemo.capture import queue
from tests.capture.transcripts import exchange, save


@pytest.fixture
def started(monkeypatch):
    """The background commands that were asked for, which do not run: the test works the queue off itself."""
    asked = []
    monkeypatch.setattr(background, "start", lambda _ws, *arguments: asked.append(arguments))
    return asked


@pytest.fixture
def talk(no_model, started, memory, repo, tmp_path):
    """Plays one exchange into a transcript and queues it, as a hook would. Returns the transcript."""

    def talk(
        prompt, answer="Done.", *, host="claude", session="s1", final=False, output="out", memory=memory
    ):
        rows = exchange(host, prompt, answer, output, session, memory.folder)
        path = save(tmp_path / "transcripts" / f"{session}.jsonl", rows)
        queue.enqueue(memory.workspace(), host, session, path, final=final)
        return path

    return talk
