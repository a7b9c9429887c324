"""Recall in long coding chats, where an answer runs to pages and a question needs several of them.

python -m benches.recall_work --team LABELS.json CLONE --team ... [--plain] [--keep FOLDER]

A team's real conversations become chats of requests and answers, and the labels follow from the edits in them.
docs/benchmarks/recall.md describes the set.
"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from benches import recall_common as common
from benches import teams
from benches.recall_chats import Conversation, asker, plain_asker
from benches.relevance_teams import kept
from mnemo.capture.conversation import spoken
from mnemo.text.passages import sentences

CHAT_CHARACTERS = 600_000
CHATS_A_TEAM = 3
ANSWER_CHARACTERS = 8000
_LEAST_WORDS = 8
"""Of a request that counts as evidence. "Go on" is about nothing."""
_SUBJECT = re.compile(r"""git commit\b.*?-m ["'](?:\$\(cat <<'?EOF'?\n)?([^\n"]{20,})""")
_BEFORE, _AFTER = timedelta(hours=2), timedelta(minutes=10)


@dataclass
class Exchange:
    session: str
    id: str
    time: str
    request: str
    said: list[str] = field(default_factory=list)
    """The agent's words, and the code that it wrote."""
    files: set[str] = field(default_factory=set)
    commit: str = ""

    def turns(self) -> list[dict[str, str]]:
        texts = {"user": self.request, "assistant": "\n\n".join(self.said)}
        own = {"session": self.session, "time": self.time}
        return [
            {**own, "id": f"{speaker}-{self.id}", "speaker": speaker, "text": text[:ANSWER_CHARACTERS]}
            for speaker, text in texts.items()
            if text
        ]


def exchanges(rows: list[teams.Row]) -> list[Exchange]:
    found: list[Exchange] = []
    for row in rows:
        if row.get("type") == "user" and not row.get("isMeta") and (said := spoken(teams.text_of(row))):
            found.append(Exchange(rows[0]["uuid"], row["uuid"], row["timestamp"], said))
        for block in teams.blocks(row) if found and row.get("type") == "assistant" else ():
            given = block.get("input", {})
            found[-1].said += [block["text"]] if block.get("type") == "text" else []
            if block.get("name") in ("Edit", "Write") and "file_path" in given:
                found[-1].files.add(given["file_path"])
                found[-1].said.append(
                    f"```\n{given.get('new_string') or given.get('content', '')}"[:1500] + "\n```"
                )
            elif subject := _SUBJECT.search(str(given.get("command", ""))):
                found[-1].commit = subject[1]
    return found


def questions(
    held: Sequence[Exchange], memories: Sequence[teams.Row]
) -> Iterator[tuple[str, list[Exchange]]]:
    """A commit's subject with the edits since the last commit, and a memory's opening with the edits of its files."""
    edits: dict[str, list[Exchange]] = defaultdict(list)
    for it in held:
        edits[it.session] += [it] * bool(it.files)
        if it.commit:
            yield it.commit, edits.pop(it.session)
    for memory in memories:
        at, refs = datetime.fromisoformat(memory["created_at"]), tuple(memory.get("refs", ()))
        near = (it for it in held if at - _BEFORE <= datetime.fromisoformat(it.time) <= at + _AFTER)
        yield (
            sentences(memory["text"])[0],
            [it for it in near if any(path.endswith(refs) for path in it.files)],
        )


def chats(labels: Path, clone: Path) -> list[Conversation]:
    """Those with the most questions. An exchange that only commits is left out, since it repeats the question."""
    team, groups, size = json.loads(labels.read_text()), list[list[Exchange]](), CHAT_CHARACTERS
    for held in map(exchanges, teams.conversations(clone, team["commit"])):
        if size >= CHAT_CHARACTERS:
            groups.append([])
            size = 0
        groups[-1] += held
        size += sum(len(turn["text"]) for it in held for turn in it.turns())
    found = []
    for number, held in enumerate(groups):
        turns = [turn for it in held if it.files or not it.commit for turn in it.turns()]
        asked = [(cue, 0, _evidence(its)) for cue, its in questions(held, team["memories"]) if its]
        found.append(Conversation(number, turns, asked))
    return sorted(found, key=lambda chat: -len(chat.questions))[:CHATS_A_TEAM]


def _evidence(its: Sequence[Exchange]) -> set[str]:
    requests = {f"user-{it.id}" for it in its if len(it.request.split()) >= _LEAST_WORDS}
    return requests | {f"assistant-{it.id}" for it in its}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--team", nargs=2, type=Path, action="append", metavar=("LABELS", "CLONE"))
    parser.add_argument("--plain", action="store_true", help="also rank whole turns by BM25 and by cosine")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the stores for the next run")
    options = parser.parse_args()

    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with common.workplace(options.keep) as place:
        for labels, clone in options.team:
            for chat in kept(place / f"{labels.stem}.pickle", partial(chats, labels, clone)):
                name = f"{labels.stem}-{chat.number}"
                with common.project(
                    place, name, lambda m, _, c=chat: common.load(m, c.turns, "turns")
                ) as memory:
                    askers = {"mnemo": asker(memory, min_score=0, kinds=["episode"])}
                    if options.plain:
                        askers["plain BM25"] = plain_asker(chat, common.plain_bm25)
                        askers["plain cosine"] = plain_asker(chat, common.plain_cosine)
                    for ranking, ask in askers.items():
                        for cue, _, evidence in chat.questions:
                            _score(evidence, set(ask(cue, 10)), labels.stem, found[ranking])
    columns = list(found["mnemo"])
    common.print_table(
        ["Turn recall@10", *(f"{it}, {len(found['mnemo'][it])}" for it in columns)],
        ([name, *(common.mean(row[it]) for it in columns)] for name, row in found.items()),
    )


def _score(evidence: set[str], got: set[str], team: str, into: dict[str, list[float]]) -> None:
    requests = {turn for turn in evidence if turn.startswith("user")}
    parts = {"All": evidence, "Requests": requests, "Answers": evidence - requests, team: evidence}
    for name, wanted in parts.items():
        into[name] += [len(wanted & got) / len(wanted)] if wanted else []


if __name__ == "__main__":
    main()
