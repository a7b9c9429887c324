"""What is timed: each verb as a command line, a library call, an MCP tool and a hook."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benches import corpus
from mnemo import Mnemo


@dataclass(frozen=True)
class Sample:
    """The inputs of one call. The verbs run in order, so `show` finds what `memorize` has named."""

    cue: str
    text: str
    name: str
    scratch: Path
    file: Path

    def lines(self) -> Path:
        """A file of ten new memories."""
        path = self.scratch / f"{self.name}.jsonl"
        path.write_text("\n".join(json.dumps({"text": f"{self.text} ({n})"}) for n in range(10)))
        return path


def samples(count: int, size: int, scratch: Path, file: Path) -> list[Sample]:
    """Different on every call, so that nothing is answered from an earlier one."""
    names = [f"timed-{os.urandom(4).hex()}" for _ in range(count)]
    return [
        Sample(cue, f"We settled this in review {name[-8:]}: {cue}.", name, scratch, file)
        for cue, name in zip(corpus.cues(count, size), names, strict=True)
    ]


@dataclass(frozen=True)
class Verb:
    name: str
    command: Callable[[Sample], list[object]]
    library: Callable[[Mnemo, Sample], object]
    tool: Callable[[Sample], dict[str, Any]] | None = None
    """The arguments of the MCP tool of the same name."""
    bulk: bool = False
    """Its job grows with the store or the repository, so it is run only a few times."""


def _plain(name: str, **options: Any) -> Verb:
    return Verb(name, lambda _: [name], lambda memory, _: getattr(memory, name)(), **options)


def _by_name(name: str, **options: Any) -> Verb:
    return Verb(name, lambda s: [name, s.name], lambda memory, s: getattr(memory, name)(s.name), **options)


VERBS = (
    Verb("remember", lambda s: ["remember", s.cue], lambda m, s: m.remember(s.cue), lambda s: {"cue": s.cue}),
    Verb(
        "memorize",
        lambda s: ["memorize", s.text, "--name", s.name],
        lambda m, s: m.memorize(s.text, name=s.name),
        lambda s: {"text": s.text, "name": s.name},
    ),
    _by_name("show", tool=lambda s: {"name": s.name}),
    Verb(
        "revise",
        lambda s: ["revise", s.name, "--append", s.cue],
        lambda m, s: m.revise(s.name, append=s.cue),
    ),
    _by_name("forget", tool=lambda s: {"name": s.name}),
    _by_name("restore"),
    Verb(
        "note",
        lambda s: ["note", f"Check: {s.text}"],
        lambda m, s: m.note(f"Check: {s.text}"),
        lambda s: {"text": f"Check: {s.text}"},
    ),
    Verb("report", lambda s: ["report", s.name, s.text], lambda m, s: m.report(s.name, s.text)),
    _plain("context", tool=lambda _: {}),
    *map(_plain, ("reflect", "episodes", "review", "usage", "projects")),
    Verb("config", lambda _: ["config", "show"], lambda m, _: m.config.show()),
    _plain("status"),
    Verb("import", lambda s: ["import", s.lines()], lambda m, s: m.import_(s.lines()), bulk=True),
    _plain("consolidate", bulk=True),
    _plain("learn", tool=lambda _: {}, bulk=True),
    Verb(
        "export",
        lambda s: ["export", s.scratch / f"{s.name}-export.jsonl"],
        lambda m, s: m.export(s.scratch / f"{s.name}-export.jsonl"),
        bulk=True,
    ),
)


def _reading(sample: Sample) -> dict[str, Any]:
    use = {"tool_name": "Read", "tool_input": {"file_path": str(sample.file)}, "tool_response": {}}
    return {"hook_event_name": "PostToolUse", **use}


HOOKS: dict[str, Callable[[Sample], dict[str, Any]]] = {
    "start hook": lambda _: {"hook_event_name": "SessionStart", "source": "startup"},
    "prompt hook": lambda s: {"hook_event_name": "UserPromptSubmit", "prompt": s.cue},
    "file hook": _reading,
    "stop hook": lambda s: {"hook_event_name": "Stop", "last_assistant_message": s.text},
}
"""Claude Code's payloads, less the fields that every event has."""
