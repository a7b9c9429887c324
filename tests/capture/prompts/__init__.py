"""Model-written, model-labelled prompts that guard rule capture against regressions. People's are far less tidy.

A set's line is `{kind, text, keep}`, where `keep` lists the passages that deserve a note.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

from mnemo.capture.rules import statements

SETS = sorted(Path(__file__).parent.glob("capture-*.jsonl"))


@dataclass
class Score:
    prompts: int = 0
    notes: int = 0
    wanted: int = 0
    wrong: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)

    @property
    def precision(self) -> float:
        return 1 - len(self.wrong) / max(1, self.notes)

    @property
    def recall(self) -> float:
        return 1 - len(self.missed) / max(1, self.wanted)


def score(path: Path) -> Score:
    """A note is right when it lies within a labelled passage, or holds one."""
    total = Score()
    for line in path.read_text(encoding="utf-8").splitlines():
        item = json.loads(line)
        notes = [found.text for found in statements(item["text"])]
        pairs = [(note, kept) for note in notes for kept in item["keep"] if note in kept or kept in note]
        total.prompts += 1
        total.notes += len(notes)
        total.wanted += len(item["keep"])
        total.wrong += [note for note in notes if note not in {note for note, _ in pairs}]
        total.missed += [kept for kept in item["keep"] if kept not in {kept for _, kept in pairs}]
    return total
