"""From files on disk to a batch for the index. This is the work that is spread over the cores."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from pathlib import Path

from mnemo.code import skipping
from mnemo.code.chunking import STRATEGIES
from mnemo.code.gist import gists
from mnemo.code.keywords import PostingsBuilder, Vocabulary
from mnemo.code.languages import NOT_CODE
from mnemo.code.source import Source, read
from mnemo.redact import redact
from mnemo.storage.code.rows import Batch, Chunk, ParsedFile, Symbol

MAX_VOCABULARY = 500_000


@dataclass(frozen=True, slots=True)
class Settings:
    chunking: str
    max_lines: int
    personal: bool
    thrifty: bool


@dataclass(frozen=True, slots=True)
class Job:
    root: Path
    settings: Settings
    files: list[tuple[str, int, bytes | None]]
    """Each one's path, its stamp, and the digest under which it is indexed now."""


class Parser:
    """For one thread."""

    def __init__(self) -> None:
        self._vocabulary = Vocabulary()

    def __call__(self, job: Job) -> Batch:
        if len(self._vocabulary) > MAX_VOCABULARY:
            self._vocabulary = Vocabulary()
        postings = PostingsBuilder(self._vocabulary)
        files = []
        for path, stamp, known in job.files:
            source = read(job.root, path)
            if source is None:
                files.append(ParsedFile(path, stamp, b"", "unreadable"))
            elif source.digest == known:
                files.append(ParsedFile(path, stamp, known, unchanged=True))
            elif reason := skipping.by_content(source):
                files.append(ParsedFile(path, stamp, source.digest, reason))
            else:
                files.append(_parse(source, stamp, job.settings, postings))
        entries, lengths = postings.finish()
        first = 0
        for number, file in enumerate(files):
            files[number] = replace(file, lengths=lengths[first : first + len(file.chunks)].tobytes())
            first += len(file.chunks)
        return Batch(files, entries)


def _parse(source: Source, stamp: int, settings: Settings, postings: PostingsBuilder) -> ParsedFile:
    """The structure comes from the file as it is; all that is kept of it comes from its redacted text."""
    text, secrets = redact(source.text, personal=settings.personal)
    lines = text.split("\n") if secrets else source.lines

    def safe(name: str) -> str:
        return redact(name, personal=settings.personal)[0] if secrets else name

    is_code = source.language not in NOT_CODE
    pieces = list(STRATEGIES[settings.chunking](source, settings.max_lines))
    if secrets:
        pieces = [
            it._replace(owner=it.owner and replace(it.owner, symbol=safe(it.owner.symbol))) for it in pieces
        ]
    chunks: list[Chunk] = []
    for piece, gist in zip(
        pieces, gists(lines, pieces, is_code=is_code, thrifty=settings.thrifty), strict=True
    ):
        symbol = piece.owner.symbol if piece.owner else None
        own = "\n".join(lines[piece.start - 1 : piece.end])
        postings.add(own, symbol, None if chunks else source.path, is_code=is_code)
        chunks.append(Chunk(piece.start, piece.end, symbol, gist))
    starts = [chunk.start for chunk in chunks]
    symbols = [
        Symbol(
            safe(it.name),
            safe(it.symbol),
            it.kind,
            it.start,
            it.end,
            max(bisect_right(starts, it.start) - 1, 0),
        )
        for it in source.definitions
        if chunks and it.kind != "scope"
    ]
    return ParsedFile(
        source.path, stamp, source.digest, has_secrets=bool(secrets), chunks=chunks, symbols=symbols
    )
