"""Rule capture's precision and recall on labelled prompts, and the speed of the transcript reader.

python -m benches.capture [SET.jsonl ...] [--mistakes] [--megabytes N]

`support/capture_sets/` has the sets, and describes their lines.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from mnemo import Mnemo
from mnemo.capture import queue
from mnemo.capture.off_record import OffRecord
from mnemo.capture.transcripts import read
from support.capture_sets import SETS, score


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", type=Path, default=SETS)
    parser.add_argument("--mistakes", action="store_true", help="list wrong and missed notes")
    parser.add_argument("--megabytes", type=int, default=200, help="size of the transcript; 0 for none")
    arguments = parser.parse_args()
    scores = {path.stem: score(path) for path in arguments.sets}
    print("| Set | Prompts | Notes | Precision | Recall |\n|---|---|---|---|---|")
    for name, total in scores.items():
        print(f"| {name} | {total.prompts} | {total.notes} | {total.precision:.3f} | {total.recall:.3f} |")
    for total in scores.values() if arguments.mistakes else ():
        print(
            *(f"wrong: {text!r}" for text in total.wrong), *(f"missed: {t!r}" for t in total.missed), sep="\n"
        )
    if arguments.megabytes:
        reading(arguments.megabytes)
        queueing()


if __name__ == "__main__":
    main()
