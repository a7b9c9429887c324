"""Rule capture's precision and recall on teams' real conversations, and the speed of the transcript reader.

python -m benches.capture [--team LABELS.json CLONE]... [--notes] [--megabytes N]

A team is given as to `benches.relevance`. Its `lessons` are the prompts that say something that should last.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benches.teams import saved_transcripts
from mnemo import Mnemo
from mnemo.capture import queue
from mnemo.capture.off_record import OffRecord
from mnemo.capture.rules import statements
from mnemo.capture.transcripts import read
from mnemo.records import USER


def exchange(number: int) -> bytes:
    """One prompt, one 40 KB tool result and one answer, as Claude Code writes them."""
    output = [{"type": "tool_result", "tool_use_id": "t", "content": "def handler(request):\n" * 1800}]
    contents = [("user", f"Look at handler {number}."), ("user", output), ("assistant", "It is fine. " * 50)]
    rows = (
        {
            "type": kind,
            "uuid": f"{number}-{n}",
            "timestamp": "2026-03-01T10:00:00Z",
            "message": {"content": content},
        }
        for n, (kind, content) in enumerate(contents)
    )
    return b"".join(json.dumps(row, separators=(",", ":")).encode() + b"\n" for row in rows)


def milliseconds(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return sorted(times)[runs // 2] * 1000


def reading(megabytes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "transcript.jsonl"
        count = megabytes * 10**6 // len(exchange(0))
        with path.open("wb") as file:
            file.writelines(map(exchange, range(count)))
        _, place = read("claude", path)
        with path.open("ab") as file:
            file.write(exchange(count))

        def parse_only() -> None:
            with path.open("rb") as file:
                for line in file:
                    json.loads(line)

        print(f"\n| A {megabytes} MB transcript | CPU time |\n|---|---|")
        print(f"| `json.loads` on each line, for scale | {milliseconds(parse_only, 3):.0f} ms |")
        print(f"| Read whole | {milliseconds(lambda: read('claude', path), 3):.0f} ms |")
        print(
            f"| Read its newest exchange | {milliseconds(lambda: read('claude', path, place), 51):.2f} ms |"
        )


def queueing() -> None:
    """A hook's share of capture, without the start of the worker's process."""
    with tempfile.TemporaryDirectory() as folder, Mnemo(home=Path(folder) / "home", project=folder) as memory:
        ws, path, times = memory.workspace(), Path(folder) / "transcript.jsonl", []
        origin = queue.Origin("claude", "bench", ws.project.id, folder, str(path))
        for number in range(201):
            with path.open("ab") as file:
                file.write(exchange(number))
            start = time.perf_counter()
            queue.add_job(ws, origin, OffRecord(ws, origin.session), budget=queue.HOOK_BYTES)
            times.append(time.perf_counter() - start)
        print(f"| Read, redact and durably queue it (wall time) | {sorted(times)[100] * 1000:.2f} ms |")


def rules(labels_file: Path, clone: Path) -> tuple[int, set[str], dict[str, list[str]]]:
    """The number of the person's turns, the lessons, and the notes by the turn that gave them."""
    labels, said = json.loads(labels_file.read_text()), {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "transcript.jsonl"
        for transcript in saved_transcripts(clone, labels["commit"]):
            path.write_text(transcript, encoding="utf-8")
            said |= {it.id: it.text for it in read("claude", path)[0].turns.values() if it.speaker == USER}
    notes = {id[:8]: [it.text for it in found] for id, text in said.items() if (found := statements(text))}
    return len(said), set(labels["lessons"]), notes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--team", nargs=2, type=Path, action="append", default=[], metavar=("LABELS", "CLONE")
    )
    parser.add_argument("--notes", action="store_true", help="list the notes")
    parser.add_argument("--megabytes", type=int, default=200, help="size of the transcript; 0 for none")
    arguments = parser.parse_args()
    teams = {labels.stem: rules(labels, clone) for labels, clone in arguments.team}
    rows = {
        name: (turns, len(lessons), len(notes), len(lessons & notes.keys()))
        for name, (turns, lessons, notes) in teams.items()
    }
    if rows:
        _, lessons, noted, right = rows["All"] = tuple(map(sum, zip(*rows.values(), strict=True)))
        print("| Team | The person's turns | Lessons | Turns that gave a note | Of those, lessons |")
        print("|---|---|---|---|---|")
        for name, counts in rows.items():
            print(f"| {name} | {' | '.join(f'{count:,}' for count in counts)} |")
        print(f"\nPrecision {right / max(1, noted):.2f}, recall {right / max(1, lessons):.3f}")
    for _, labelled, notes in teams.values() if arguments.notes else ():
        for id, texts in notes.items():
            print("lesson" if id in labelled else "other ", *map(repr, texts))
    if arguments.megabytes:
        reading(arguments.megabytes)
        queueing()


if __name__ == "__main__":
    main()
