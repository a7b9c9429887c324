import pytest

from mnemo.capture import queue
from tests.capture.transcripts import exchange, save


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
