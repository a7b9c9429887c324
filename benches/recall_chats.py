"""Recall of evidence turns in LoCoMo's long conversations.

python -m benches.recall_chats locomo10.zip [--half test|tuning|all] [--plain] [--deep] [--ablate]
"""

import argparse
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from benches import recall_common as common
from mnemo import Mnemo

HALVES = {"tuning": (26, 30, 41, 42, 43), "test": (44, 47, 48, 49, 50)}
ADVERSARIAL = 5
ABLATIONS: dict[str, dict[str, object]] = {
    "words": {"turns.TURN_WORDS": 0},
    "neighbours' words": {"turns.WINDOW": {0: 1.0}},
    "the question before": {"turns.ANSWER": 0},
    "the conversation": {"turns.CONVERSATION": 0},
    "the speaker": {"turns.SPEAKER": 0},
    "the period": {"turns.TURN_IN_PERIOD": 0},
    "dated turns for 'when'": {"turns.DATED": 0},
    "length and asking": {"turns.SUBSTANCE": 0, "turns.ASKING": 0},
}


@dataclass(frozen=True)
class Conversation:
    number: int
    turns: list[dict[str, str]]
    questions: list[tuple[str, int, set[str]]]
    """Each with its category and its evidence turns."""


def conversations(archive: Path, numbers: tuple[int, ...]) -> Iterator[Conversation]:
    with zipfile.ZipFile(archive) as files:
        for number in numbers:
            data = json.loads(files.read(next(n for n in files.namelist() if n.endswith(f"/{number}.json"))))
            turns = [
                {
                    "session": session,
                    "id": turn["dia_id"],
                    "speaker": turn["speaker"],
                    "text": f"{turn['text']} {turn.get('blip_caption') or ''}".strip(),
                    "time": datetime.strptime(
                        data[f"{session}_date_time"], "%I:%M %p on %d %B, %Y"
                    ).isoformat(),
                }
                for session in data
                if re.fullmatch(r"session_\d+", session)
                for turn in data[session]
            ]
            asked = (
                (qa["question"], qa["category"], set(re.findall(r"D\d+:\d+", " ".join(qa["evidence"]))))
                for qa in data["qa"]
            )
            yield Conversation(number, turns, [question for question in asked if question[2]])


def measure(
    chat: Conversation, ask: Callable[[str, int], list[str]], into: dict[str, list[float]], sittings: bool
) -> None:
    for cue, category, evidence in chat.questions:
        if category != ADVERSARIAL:
            into["recall"].append(len(evidence.intersection(ask(cue, 10))) / len(evidence))
        if sittings:
            first = list(dict.fromkeys(turn.split(":")[0] for turn in ask(cue, 60)))[:5]
            held = [turn.split(":")[0] in first for turn in evidence]
            into["any"].append(any(held))
            into["all"].append(all(held))


def asker(memory: Mnemo, **options: object) -> Callable[[str, int], list[str]]:
    def ask(cue: str, limit: int) -> list[str]:
        found = memory.remember(cue, limit=limit, budget=0, reinforce=False, **options)
        return [result.turn for result in found.results]

    return ask


def plain_asker(
    chat: Conversation, build: Callable[[list[str]], common.Ranking]
) -> Callable[[str, int], list[str]]:
    rank = build([f"{turn['speaker']}: {turn['text']}" for turn in chat.turns])
    return lambda cue, limit: [chat.turns[place]["id"] for place in rank(cue)[:limit]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--half", choices=[*HALVES, "all"], default="test")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the stores for the next run")
    for flag in ("plain", "deep", "ablate"):
        parser.add_argument(f"--{flag}", action="store_true")
    options = parser.parse_args()

    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with common.workplace(options.keep) as place:
        for chat in conversations(options.archive, HALVES.get(options.half) or sum(HALVES.values(), ())):
            with common.project(
                place, f"chat-{chat.number}", lambda m, _, c=chat: common.load(m, c.turns, "turns")
            ) as memory:
                measure(chat, asker(memory, min_score=0), found["mnemo"], True)
                measure(chat, asker(memory), found["mnemo, default floor"], False)
                if options.deep:
                    measure(chat, asker(memory, min_score=0, deep=True), found["mnemo --deep"], False)
                for name, changes in ABLATIONS.items() if options.ablate else ():
                    with common.without(changes):
                        measure(chat, asker(memory, min_score=0), found[f"without {name}"], False)
            for name, build in (("BM25", common.plain_bm25), ("cosine", common.plain_cosine)) * options.plain:
                measure(chat, plain_asker(chat, build), found[f"plain {name}"], True)

    counts = found["mnemo"]
    common.print_table(
        [
            "Ranking",
            f"Turn recall@10, {len(counts['recall'])} questions",
            f"any@5, {len(counts['any'])}",
            "all@5",
        ],
        (
            [name, *(common.with_interval(row[key]) if row[key] else "" for key in ("recall", "any", "all"))]
            for name, row in found.items()
        ),
    )


if __name__ == "__main__":
    main()
