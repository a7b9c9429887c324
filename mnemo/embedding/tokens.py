"""Text to token ids, cut to the length that a model reads."""

from collections.abc import Sequence
from pathlib import Path

from tokenizers import Encoding, Tokenizer

CHARACTERS_PER_TOKEN = 16
"""More than real text averages. Cutting here first keeps a huge text from being tokenized whole."""


class Tokens:
    def __init__(self, folder: Path, max_tokens: int) -> None:
        self._tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
        # The file's own settings are its exporter's: the default model's pads and cuts everything to 128.
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(max_tokens)
        self._characters = max_tokens * CHARACTERS_PER_TOKEN

    def encode(self, text: str, second: str | None = None) -> Encoding:
        return self._tokenizer.encode(self._cut(text), None if second is None else self._cut(second))

    def encode_all(self, texts: Sequence[str]) -> list[Encoding]:
        """The same, on every core."""
        return list(self._tokenizer.encode_batch_fast([self._cut(text) for text in texts]))

    def _cut(self, text: str) -> str:
        if len(text) > self._characters:
            # Padding must not push the words out of reach.
            text = " ".join(text[: self._characters * 16].split())[: self._characters]
        # The tokenizer refuses lone surrogates, which JSON and file names can hold.
        return text.encode(errors="replace").decode()
