"""`curate`: the curator over conversations that it has not read, such as imported ones. The estimate comes first."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace

from mnemo.capture import curator, queue
from mnemo.capture.backfill import transcripts
from mnemo.capture.notes import index_captured
from mnemo.capture.off_record import capturing
from mnemo.capture.providers import CuratorFailed, destination
from mnemo.capture.queue import Origin
from mnemo.capture.usage import cost_of
from mnemo.errors import ConfigError, MnemoError, NotFound
from mnemo.records import Episode, Filter
from mnemo.requests import Curate
from mnemo.workspace import Workspace

_CHARS_PER_TOKEN = 4
_KNOWN_CHARS = 200
"""What one known memory takes up in a call."""
_ANSWER_TOKENS = 600
_FAILURES_IN_A_ROW = 3


@dataclass(frozen=True, slots=True)
class Estimate:
    conversations: int
    calls: int
    input_tokens: int
    output_tokens: int
    sends: str
    to: str
    cost: float | None = None
    """Left out while no price is set."""


@dataclass(frozen=True, slots=True)
class Curated:
    estimate: Estimate
    """Of what was unread when the command began."""
    preview: bool
    """Nothing was sent."""
    curated: int = 0
    failed: int = 0
    notes: int = 0


def curate_earlier(ws: Workspace, asked: Curate) -> Curated:
    """Oldest first, so that a later decision can overturn an earlier one. Running it again goes on from there."""
    ws.require_local()
    if ws.config.curator.provider == "none":
        raise ConfigError("No curator is set.", "Run `mnemo install --curator`, or set curator.provider.")
    if not capturing(ws):
        raise ConfigError(
            f"Capture is off for {ws.project.name}.", "Nothing is sent to the curator while it is."
        )
    unread = _unread(ws, asked)
    reply = Curated(
        _estimate(ws, [size for sizes in unread.values() for size in sizes], len(unread)), not asked.yes
    )
    return _run(ws, list(reversed(unread)), reply) if asked.yes and unread else reply


def _unread(ws: Workspace, asked: Curate) -> dict[Origin, list[int]]:
    """The newest first, each with the characters of its calls."""
    files, store, rollouts = ws.home.queue, ws.stores("project")[0], _rollouts(ws)
    queued, unread, elsewhere = set(files.curations.names()), dict[Origin, list[int]](), 0
    for listed in store.episodes(asked.where):
        origin = _origin(ws, listed, rollouts)
        progress = files.curated.get(origin.key)
        episode = None if origin.key in queued else store.episode(listed.id)
        # A report is the only sign of a reading on another machine, or under another project's id.
        if not episode or (episode.report and not progress):
            continue
        sizes = list(map(curator.characters_in, curator.calls_for(episode, progress)))
        if sizes and origin.gateway and queue.needs_other_gateway(ws, origin, ws.config.curator.provider):
            elsewhere += 1
        elif sizes:
            unread[origin] = sizes
        if asked.limit and len(unread) == asked.limit:
            break
    if elsewhere:
        ws.warn(f"{elsewhere} held through another gateway will be curated only with its variables set.")
    return unread


def _rollouts(ws: Workspace) -> dict[str, str]:
    """Codex's transcripts name the provider that their conversation must go to, and end in its id."""
    with suppress(NotFound):
        found = transcripts(ws, "codex", None) if ws.config.curator.provider == "codex" else []
        return {file.name.partition(".")[0][-36:]: str(file) for file in found}
    return {}


def _origin(ws: Workspace, episode: Episode, rollouts: dict[str, str]) -> Origin:
    origin = Origin(
        episode.host or "", episode.session, ws.project.id, str(ws.folder), rollouts.get(episode.session)
    )
    bookmark = ws.home.queue.bookmarks.get(origin.key)
    return Origin.of(bookmark) if bookmark else origin


def _estimate(ws: Workspace, calls: list[int], conversations: int) -> Estimate:
    known = min(curator.MAX_KNOWN, sum(store.count(Filter()) for store in ws.stores()) + len(calls))
    around = len(curator.INSTRUCTIONS) + len(json.dumps(curator.SCHEMA)) + known * _KNOWN_CHARS
    read, written = (sum(calls) + around * len(calls)) // _CHARS_PER_TOKEN, _ANSWER_TOKENS * len(calls)
    to = destination(ws.config.curator)
    return Estimate(conversations, len(calls), read, written, curator.SENT, to, cost_of(ws, read, written))


def _run(ws: Workspace, origins: list[Origin], reply: Curated) -> Curated:
    """One conversation's failure holds up no other, but a curator that keeps failing is not paid again."""
    files, failures = ws.home.queue, list[MnemoError]()
    for done, origin in enumerate(origins):
        ws.progress("Curating", done, len(origins))
        current = ws.elsewhere(ws.folder, ws.project)  # It runs for long, and can be switched off meanwhile.
        if not capturing(current) or current.config.curator != ws.config.curator:
            ws.warn("The settings have changed, so the rest was left.")
            break
        try:
            with files.exclusive("curate"):
                notes = curator.curate(current, origin)
        except ConfigError:
            raise
        except MnemoError as error:
            failures.append(error)
            reply = replace(reply, failed=reply.failed + 1)
            ws.warn(f"{origin.session} stays unread. {error.message}")
            if len(failures) == _FAILURES_IN_A_ROW:
                break
        else:
            failures, reply = [], replace(reply, curated=reply.curated + 1, notes=reply.notes + notes)
    ws.progress("Curating", len(origins), len(origins))
    if failures and not reply.curated:
        raise CuratorFailed(failures[-1].message, f"{failures[-1].hint} Then run this again.")
    index_captured(ws)
    return reply
