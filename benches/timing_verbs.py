"""What is timed: each verb as a command line, a library call, an MCP tool and a hook."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from keyword import iskeyword
from operator import attrgetter
from pathlib import Path
from typing import Any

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


def samples(cues: Sequence[str], scratch: Path, file: Path) -> list[Sample]:
    """Their texts differ on every call, so that nothing is answered from an earlier one."""
    names = [f"timed-{os.urandom(4).hex()}" for _ in cues]
    return [
        Sample(cue, f"We settled this in review {name[-8:]}: {cue[:300]}.", name, scratch, file)
        for cue, name in zip(cues, names, strict=True)
    ]


@dataclass(frozen=True)
class Verb:
    name: str
    positional: Callable[[Sample], dict[str, Any]] = lambda _: {}
    flags: Callable[[Sample], dict[str, Any]] = lambda _: {}
    """Both by the names that the library, MCP and HTTP share."""
    bulk: bool = False
    """Its job grows with the store or the repository, so it is run only a few times."""

    @property
    def call_name(self) -> str:
        """Its name less any flags."""
        return self.name.partition(" --")[0]

    @property
    def searches(self) -> bool:
        return self.call_name == "remember"

    def arguments(self, sample: Sample) -> dict[str, Any]:
        kinds = {"kinds": self.name.split()[-1:]} if " --in " in self.name else {}
        return self.positional(sample) | self.flags(sample) | kinds

    def command(self, sample: Sample) -> list[object]:
        flags = (f"--{name}={value}" for name, value in self.flags(sample).items())
        return [*self.name.split(), *flags, "--", *self.positional(sample).values()]

    def call(self, memory: Mnemo, sample: Sample) -> object:
        method = attrgetter(self.call_name.replace(" ", ".") + "_" * iskeyword(self.name))
        return method(memory)(**self.arguments(sample))


def _named(sample: Sample) -> dict[str, Any]:
    return {"name": sample.name}


VERBS = (
    *(
        Verb(f"remember{kind}", lambda s: {"cue": s.cue})
        for kind in ("", " --in memory", " --in episode", " --in code", " --in commit")
    ),
    Verb("memorize", lambda s: {"text": s.text}, _named),
    Verb("show", _named),
    Verb("revise", _named, lambda s: {"append": s.cue[:300]}),
    Verb("forget", _named),
    Verb("restore", _named),
    Verb("note", lambda s: {"text": f"Check: {s.text}"}),
    Verb("report", lambda s: {"session": f"talk-{s.name}", "text": s.text}),
    *map(Verb, ("context", "reflect", "episodes", "injections", "review", "sources", "usage", "projects")),
    *map(Verb, ("config show", "status")),
    Verb("share", _named),
    Verb("unshare", _named),
    Verb("import", lambda s: {"path": s.lines()}, bulk=True),
    Verb("consolidate", bulk=True),
    Verb("learn", bulk=True),
    Verb("export", lambda s: {"path": s.scratch / f"{s.name}-export.jsonl"}, bulk=True),
    Verb("doctor", bulk=True),
)


def _reading(sample: Sample) -> dict[str, Any]:
    use = {"tool_name": "Read", "tool_input": {"file_path": str(sample.file)}, "tool_response": {}}
    return {"hook_event_name": "PostToolUse", **use}


HOOKS: dict[str, Callable[[Sample], dict[str, Any]]] = {
    "start hook": lambda _: {"hook_event_name": "SessionStart", "source": "startup"},
    "prompt hook": lambda s: {"hook_event_name": "UserPromptSubmit", "prompt": s.cue},
    "command hook": lambda _: {
        "hook_event_name": "PreToolUse",
        "tool_name": "Bash",
        "tool_input": {"command": "ls -l"},
    },
    "file hook": _reading,
    "stop hook": lambda s: {"hook_event_name": "Stop", "last_assistant_message": s.text},
}
"""Claude Code's payloads, less the fields that every event has."""
