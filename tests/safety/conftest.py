import pytest

from benches.fault_injection import WordVectors


@pytest.fixture
def word_vectors(monkeypatch):
    """Vectors without the cost of a model, in this process only."""
    monkeypatch.setattr("mnemo.workspace.open_embedder", lambda *_: WordVectors())
