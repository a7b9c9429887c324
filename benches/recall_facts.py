"""Right answers, silence and corrections on sets of short project memories.

python -m benches.recall_facts FACTS.json... [--ablate] [--crowd N...] [--turns FILE --repo FOLDER]
"""

import argparse
import json
import random
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benches import corpus, recall_chats
from benches import recall_common as common
from benches.scale import standing_in
from mnemo import Mnemo
from mnemo.recall.relevance import weights

KINDS = ("paraphrase", "keyword", "task", "correction", "sibling", "unrelated")
TURNS = 5000
REAL_VECTORS = 20_000
"""A larger crowd has stand-in vectors."""
ABLATIONS = {
    "coverage": ["coverage"],
    "agreement": ["agreement"],
    "identifiers": ["identifiers"],
    "tasks": ["task", "words of a task", "feedback for a task"],
    "'we'": ["we"],
}
"""The features whose weights are set to 0."""
# An identifier amid a prompt that is about something else.
_AMID = "I was going through the list from our call and somebody brought up {} so tell me what I should know first"

Ask = Callable[[str], list[str | None]]
"""The keys of the results, in order; None for a result that is not one of the set's memories."""


@dataclass(frozen=True)
class Facts:
    name: str
    memories: list[dict[str, str]]
    questions: list[dict[str, Any]]

    @property
    def keys(self) -> dict[str, str]:
        return {memory["text"]: memory["key"] for memory in self.memories}

    def fill(self, memory: Mnemo, _folder: Path) -> None:
        common.load(memory, ({k: v for k, v in line.items() if k != "key"} for line in self.memories))

    def say(self, memory: Mnemo, _folder: Path) -> None:
        """Each fact as a user's turn, between a long answer and a short remark that are about other things."""
        prose, turns = iter(corpus.sentences()), []
        for number, fact in enumerate(self.memories):
            said = [
                (fact["key"], "user", fact["text"]),
                (f"answer-{number}", "assistant", " ".join(islice(prose, 15))),
                (f"remark-{number}", "user", next(prose)),
                (f"reply-{number}", "assistant", " ".join(islice(prose, 5))),
            ]
            place = {"session": f"chat-{number // 10}", "time": fact["created_at"]}
            turns += [{**place, "id": id, "speaker": speaker, "text": text} for id, speaker, text in said]
        common.load(memory, turns, "turns")

    def turn_asker(self, memory: Mnemo) -> Ask:
        return lambda cue: [result.turn for result in memory.remember(cue).results]

    def asker(self, memory: Mnemo) -> Ask:
        listed = memory.reflect(all=True).memories
        keys = self.keys
        by_id = {record.id: keys[record.text] for record in listed if record.text in keys}
        return lambda cue: [by_id.get(result.id) for result in memory.remember(cue, reinforce=False).results]

    def plain_asker(self, build: Callable[[list[str]], common.Ranking]) -> Ask:
        rank = build([memory["text"] for memory in self.memories])
        return lambda cue: [self.memories[place]["key"] for place in rank(cue)[:10]]


def row(name: str, facts: Facts, ask: Ask) -> list[str]:
    right: dict[str, list[float]] = defaultdict(list)
    along, above, amid = [], [], []
    for question in facts.questions:
        kind, want, found = question["kind"], set(question["want"]), ask(question["cue"])
        first = found[: 1 if kind in ("keyword", "sibling") else 3]
        right[kind].append(not found if kind == "unrelated" else bool(want.intersection(first)))
        if kind == "keyword":
            amid.append(bool(want.intersection(ask(_AMID.format(question["cue"]))[:3])))
        if kind == "correction":
            pair = [key in want for key in found if key in want or key in question["stale"]]
            along += [True in pair] if False in pair else []
            above.append(pair[:1] == [True])
    answerable = [value for kind in KINDS[:-1] for value in right[kind]]
    shares = [answerable, *(right[kind] for kind in KINDS), along, above, amid]
    return [name, common.with_interval(answerable + right["unrelated"]), *(common.mean(s, 2) for s in shares)]


def rows(facts: Facts, place: Path, options: argparse.Namespace) -> Iterator[list[str]]:
    with common.project(place, facts.name, facts.fill) as memory:
        ask = facts.asker(memory)
        yield row("mnemo", facts, ask)
        for name, features in ABLATIONS.items() if options.ablate else ():
            with patch.dict(weights()["asked"], dict.fromkeys(features, 0)):
                yield row(f"without {name}", facts, ask)
    if options.quick:
        return
    yield row("plain BM25", facts, facts.plain_asker(common.plain_bm25))
    yield row("plain cosine", facts, facts.plain_asker(common.plain_cosine))

    with common.project(place, f"{facts.name}-said", facts.say) as memory:
        yield row("mnemo, said in coding chats", facts, facts.turn_asker(memory))
    few = _twenty(facts)
    with common.project(place, few.name, few.fill) as memory:
        yield row("mnemo, 20 of the memories", few, few.asker(memory))
    for count in options.crowd:

        def crowd(memory: Mnemo, folder: Path, count: int = count) -> None:
            others = ({**line, "created_at": "2025-01-01T00:00:00Z"} for line in corpus.memories(count))
            with standing_in(place, count) if count > REAL_VECTORS else nullcontext():
                common.load(memory, others)
            facts.fill(memory, folder)

        with common.project(place, f"{facts.name}-{count}", crowd) as memory:
            yield row(f"mnemo, among {count:,} others", facts, facts.asker(memory))
    if options.turns and options.repo:

        def mix(memory: Mnemo, folder: Path) -> None:
            shutil.copytree(options.repo, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
            memory.learn()
            common.load(memory, _turns(options.turns), "turns")
            facts.fill(memory, folder)

        with common.project(place, f"{facts.name}-mixed", mix) as memory:
            yield row(f"mnemo, with code and {TURNS:,} turns", facts, facts.asker(memory))


def reported_when_written(facts: Facts, place: Path) -> list[bool]:
    """Memorize in order of date. For each correction, whether `similar` lists what it corrects."""
    stale = {q["want"][0]: q["stale"] for q in facts.questions if q["kind"] == "correction"}
    found, keys = [], facts.keys
    with common.project(place, f"{facts.name}-written", lambda *_: None) as memory:
        for line in facts.memories:
            saved = memory.memorize(line["text"], type=line["type"], at=line["created_at"])
            if line["key"] in stale:
                found.append(any(keys.get(near.text) in stale[line["key"]] for near in saved.similar))
    return found


def _twenty(facts: Facts) -> Facts:
    kept = random.Random(0).sample(facts.memories, 20)
    keys = {memory["key"] for memory in kept}
    asked = [q for q in facts.questions if not q["want"] or keys.intersection(q["want"])]
    return Facts(f"{facts.name}-20", kept, asked)


def _turns(archive: Path) -> list[dict[str, str]]:
    """Half everyday talk, half technical prose."""
    chats = recall_chats.conversations(archive, recall_chats.HALVES["tuning"])
    talk = ({**t, "session": f"{chat.number}-{t['session']}"} for chat in chats for t in chat.turns)
    return [*islice(talk, TURNS // 2), *corpus.turns(TURNS // 2)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--ablate", action="store_true")
    parser.add_argument("--quick", action="store_true", help="only mnemo, on the set alone")
    parser.add_argument("--crowd", type=int, nargs="*", default=[], help="how many other memories to add")
    parser.add_argument("--turns", type=Path, help="locomo10.zip")
    parser.add_argument("--repo", type=Path, help="a folder of source code to learn")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the stores for the next run")
    options = parser.parse_args()
    for path in options.sets:
        data = json.loads(path.read_text("utf-8"))
        facts = Facts(path.stem, data["memories"], data["questions"])
        header = [path.name, "All", "Answerable", *map(str.title, KINDS)]
        with common.workplace(options.keep) as place, common.workplace(None) as scratch:
            common.print_table(
                [*header, "Correction along", "above", "Keyword amid"], rows(facts, place, options)
            )
            print(
                f"\nThe outdated fact is in `similar`: {common.mean(reported_when_written(facts, scratch))}"
            )


if __name__ == "__main__":
    main()
