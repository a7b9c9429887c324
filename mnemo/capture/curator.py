"""Shows the curator the turns that it has not read, and keeps what it finds."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mnemo.capture.findings import INSTRUCTIONS, SCHEMA, Finding, Findings, validated
from mnemo.capture.notes import Gate
from mnemo.capture.providers import Answer, Question, ask
from mnemo.capture.queue import HOOK_BYTES, Origin, locate
from mnemo.capture.review import PROPOSED
from mnemo.capture.rules.find import statements
from mnemo.capture.spoken import USER
from mnemo.capture.transcripts import read as read_transcript
from mnemo.capture.usage import record_call
from mnemo.cognition import episodes, writing
from mnemo.cognition.drafting import MAX_LABEL_CHARACTERS, draft
from mnemo.errors import ConfigError
from mnemo.recall.similar import similar
from mnemo.records import Episode, Filter, Memory, Turn, episode_id
from mnemo.storage.deletions import PURGED
from mnemo.storage.queue import QueueFiles
from mnemo.workspace import Workspace

CALL_CHARS = 40_000
TURN_CHARS = 6000
_FRAMING_CHARS = 50
"""What a turn's number and speaker take up."""
_STRONGEST = 10
_MAX_KNOWN = 40
_ASSENT = re.compile(
    r"(?:(?:ok|okay|yes|yep|no|sure|good|great|thanks|thank you|please|go on|go ahead|continue)\b\W*)+",
    re.IGNORECASE,
)


def curate(ws: Workspace, origin: Origin) -> int:
    """Returns the number of notes added. Progress is saved after each call, so none is paid for twice."""
    curated, store = QueueFiles(ws.home.root).curated, ws.stores("project")[0]
    id, added = episode_id(origin.session), 0
    read = curated.get(origin.key).get("turns", 0)
    # The episode is fetched anew for each call: the person may purge a turn while the model is thinking.
    while (episode := store.episode(id)) and not episode.archived and read < len(episode.turns):
        turns = list(_one_call(episode.turns[read:]))
        # Without a word from the person, all that there is to find is the agent repeating its memories.
        if any(map(_has_substance, episode.turns[: read + len(turns)])):
            added += _curate_turns(ws, episode, turns, _provider(origin))
        read += len(turns)
        curated.put(origin.key, {"turns": read})
    return added


def _provider(origin: Origin) -> str | None:
    path = locate(origin) if origin.host == "codex" else None
    return read_transcript(origin.host, path, budget=HOOK_BYTES)[0].provider if path else None


def _one_call(turns: Sequence[Turn]) -> Iterator[Turn]:
    room = CALL_CHARS
    for turn in turns:
        room -= min(len(turn.text), TURN_CHARS) + _FRAMING_CHARS
        if room < 0:
            return
        yield turn


def _has_substance(turn: Turn) -> bool:
    return turn.speaker == USER and turn.text != PURGED and not _ASSENT.fullmatch(turn.text[:200])


def _curate_turns(ws: Workspace, episode: Episode, turns: list[Turn], provider: str | None) -> int:
    known, gate = _known(ws, turns), Gate(ws, episode)
    material = {
        "known": [{"id": memory.id, "text": writing.brief(memory).text} for memory in known.values()],
        "report": episode.report[-TURN_CHARS:],
        "turns": [{"n": n, "speaker": t.speaker, "text": _shown(t, gate)} for n, t in enumerate(turns, 1)],
    }
    findings = _ask(
        ws, Question(INSTRUCTIONS, json.dumps(material, ensure_ascii=False), SCHEMA, provider), len(turns)
    )

    current = ws.store(episode.scope).episode(episode.id)
    if not current or not set(turns) <= set(current.turns):
        return 0  # Something was purged meanwhile, and the answer may repeat it.
    gate = Gate(ws, current)
    notes = [gate.admit(_drafted(ws, found, known), turns[found.turn - 1]) for found in findings.memories]
    if findings.report:
        title = " ".join(findings.title.split())[:MAX_LABEL_CHARACTERS]
        episodes.report(ws, episode.session, findings.report, title=title, branch=episode.branch)
    return sum(note is not None for note in notes)


def _ask(ws: Workspace, question: Question, turns: int) -> Findings:
    """Every call is counted, also one whose answer is refused."""
    answer = Answer("", 0, 0)
    try:
        answer = ask(ws.config.curator, ws.env, question)
        findings = validated(answer.text, turns)
    except Exception as error:
        if not isinstance(error, ConfigError):
            record_call(ws, answer.input_tokens, answer.output_tokens, ok=False)
        raise
    record_call(ws, answer.input_tokens, answer.output_tokens, ok=True)
    return findings


def _known(ws: Workspace, turns: Sequence[Turn]) -> dict[str, Memory]:
    """The memories that these turns may repeat or overturn, and the strongest, which the agent was shown."""
    said = [turn.text[:TURN_CHARS] for turn in turns if _has_substance(turn)][-_MAX_KNOWN:]
    stores = ws.stores()
    ws.embed_pending(store.index("memories") for store in stores)
    vectors = ws.embed(said) if said else None
    near = [
        pair
        for position, text in enumerate(said)
        for store in stores
        for pair in similar(ws, store, text, None if vectors is None else vectors[position])
    ]
    memories = [memory for memory, _ in sorted(near, key=lambda pair: -pair[1])]
    memories += [memory for store in stores for memory in store.memories(Filter(), "strongest", _STRONGEST)]
    distinct = {memory.id: memory for memory in memories if memory.source != "learn"}
    return dict(list(distinct.items())[:_MAX_KNOWN])


def _shown(turn: Turn, gate: Gate) -> str:
    """Without the rules that the person has discarded, which would otherwise return in other words."""
    text = turn.text
    for found in statements(text) if turn.speaker == USER else ():
        text = text.replace(found.text, "") if gate.unwanted(found.text) else text
    half = TURN_CHARS // 2
    return text if len(text) <= TURN_CHARS else f"{text[:half]} […] {text[-half:]}"


def _drafted(ws: Workspace, found: Finding, known: dict[str, Memory]) -> Memory:
    outdated = [id for id in found.supersedes if id in known]
    return replace(
        draft(ws, found.text, type=found.type, source="curator"),
        importance=found.importance,
        description=" ".join(ws.redact(found.reason).split()),
        triggers=tuple(" ".join(ws.redact(trigger).split()) for trigger in found.triggers),
        extra={PROPOSED: outdated} if outdated else {},
    )
