"""Write labelled queries for `benches.code` from real repositories, with no judgement involved.

python -m benches.code_reports faults|errors OUT.json CLONE...

faults: the messages of later commits that describe a fault, each labelled with the one or two source files
that it changed. The whole repository, tests and docs included, is searched as it was before all of them.
errors: messages that the source raises, filled in and framed as a user would paste them, each labelled with
the line that raises it.
"""

import argparse
import json
import random
import re
from pathlib import Path

from benches.code import git
from mnemo.code.ranking import role_of

COMMITS = 400
QUERIES = 40
_FAULT = re.compile(
    r"(?i)\b(fix(es|ed)?|bug|crash|error|fail(s|ed|ure)?|wrong|incorrect|regression|leak|panic)\b"
)
_CHORE = re.compile(r"(?i)typo|lint|\bdocs?\b|comment|bump|revert|warning|\bci\b|\btests?\b")
_TRAILER = re.compile(r"(?im)^[\w-]+(-by|-url|refs?|fixes|closes): .*$")
_MESSAGE = re.compile(r'"([A-Za-z][^"]{15,})"')
_HOLE = re.compile(r"#?\{[^}]*\}|%[a-zA-Z]")
_VALUES = ("'user_id'", "42", "/tmp/data/input.json", "<class 'list'>")
_FRAMES = (
    "Error: {}",
    "{}",
    "Crash after upgrading\n\nSince the last release our nightly job stops with:\n\n    {}\n\n"
    "It worked before and we changed nothing in the configuration. Linux, latest version.",
)


def faults(clone: Path) -> dict:
    base = _base(clone)
    existing = set(git(clone, "ls-tree", "-r", "--name-only", base).splitlines())
    log = git(clone, "log", "--reverse", "--no-merges", "--name-only", "--format=%x01%B%x02", f"{base}..HEAD")
    queries = []
    for entry in log.split("\x01")[1:]:
        message, _, paths = entry.partition("\x02")
        message = _TRAILER.sub("", message).strip()
        changed = [path for path in paths.split() if role_of(path) == "source"]
        describes = (
            len(message.split()) >= 20
            and _FAULT.search(message)
            and not _CHORE.search(message.split("\n")[0])
        )
        if describes and 1 <= len(changed) <= 2 and existing.issuperset(changed):
            queries.append({"query": message, "relevant": changed})
    return {"name": clone.name, "revision": base, "root": ".", "queries": queries[:QUERIES]}


def errors(clone: Path) -> dict:
    base = _base(clone)
    places: dict[str, list[dict]] = {}
    for entry in git(clone, "grep", "-InE", "raise |throw |Errorf|errors.New|panic|bail!", base).splitlines():
        _, path, line, text = entry.split(":", 3)
        if role_of(path) == "source" and (message := _MESSAGE.search(text)) and len(message[1].split()) >= 4:
            label = {"path": path, "start_line": int(line), "end_line": int(line)}
            places.setdefault(message[1], []).append(label)
    chance = random.Random(0)
    queries = [
        {
            "query": chance.choice(_FRAMES).format(_HOLE.sub(chance.choice(_VALUES), message)),
            "relevant": labels,
        }
        for message, labels in places.items()
        if len(labels) == 1
    ]
    chance.shuffle(queries)
    return {"name": clone.name, "revision": base, "root": ".", "queries": queries[: QUERIES // 2]}


def _base(clone: Path) -> str:
    return git(clone, "rev-list", "--first-parent", f"--max-count={COMMITS}", "HEAD").split()[-1]


def main() -> None:
    kinds = {"faults": faults, "errors": errors}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("out", type=Path)
    parser.add_argument("clones", nargs="+", type=Path)
    options = parser.parse_args()
    options.out.write_text(json.dumps(list(map(kinds[options.kind], options.clones)), indent=1))


if __name__ == "__main__":
    main()
