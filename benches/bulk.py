"""`learn` and a back-fill as whole processes, on each device, beside sentence-transformers on the GPU.

sentence-transformers is given the passages ready made and stores nothing, so it does a part of the job.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benches.processes import run_process
from benches.scale import table
from mnemo import Mnemo
from mnemo.code import history, index
from mnemo.embedding.local import DEFAULT_MODEL, DEFAULT_REVISION
from mnemo.workspace import BACKGROUND

EMBED = ("consolidate", "--index-only")
PEER = f"""import json, sys, time
from sentence_transformers import SentenceTransformer
model = SentenceTransformer({DEFAULT_MODEL!r}, revision={DEFAULT_REVISION!r}, device=sys.argv[1])
texts, start = json.load(sys.stdin), time.perf_counter()
model.encode(texts)
print(time.perf_counter() - start)"""
SETTINGS = {
    "no model": {"MNEMO_EMBEDDING_PROVIDER": "none"},
    "cpu": {"MNEMO_EMBEDDING_DEVICE": "cpu"},
    "auto": {},
}
EVERY = 1 << 30


def seconds(
    commands: Sequence[Sequence[object]], home: Path, checkout: Path, setting: dict[str, str]
) -> float:
    # With that variable, `import` leaves the vectors to the next command and starts none in the background.
    env = {**os.environ, "MNEMO_HOME": str(home), "MNEMO_DAEMON": "0", **setting}
    return sum(
        run_process(
            [sys.executable, "-m", "mnemo", *command],
            env | ({BACKGROUND: " ".join(EMBED)} if command[0] == "import" else {}),
            checkout,
        ).seconds
        for command in commands
    )


def pending(home: Path, checkout: Path) -> list[str]:
    """Each text once, as mnemo embeds them."""
    with Mnemo(home, checkout, env=os.environ | SETTINGS["no model"]) as memory:
        ws = memory.workspace()
        indexes = [ws.stores("project")[0].index("episodes")]
        if code := index.open_index(ws):
            indexes += [code, *(it.index for it in [history.update(ws)] if it)]
        return list({text: None for it in indexes for _, text in it.pending(EVERY)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("transcripts", type=Path, help="a folder of Claude Code's")
    parser.add_argument("--gpu", choices=["cuda", "mps"], default="cuda")
    options = parser.parse_args()
    checkout, settings = (
        options.checkout.resolve(),
        SETTINGS | {options.gpu: {"MNEMO_EMBEDDING_DEVICE": options.gpu}},
    )
    jobs = {
        "learn": [["learn"]],
        "back-fill": [["import", options.transcripts.resolve(), "--from", "claude"], EMBED],
    }
    rows = []
    for job, commands in jobs.items():
        with tempfile.TemporaryDirectory() as scratch:
            times = [seconds(commands, Path(scratch, name), checkout, it) for name, it in settings.items()]
            texts = pending(Path(scratch, "no model"), checkout)
        peer = run_process([sys.executable, "-c", PEER, options.gpu], os.environ, checkout, json.dumps(texts))
        rows.append([job, len(texts), *(f"{it:.1f}" for it in (*times, peer.seconds, float(peer.output)))])
    table(["Seconds", "Passages", *settings, "sentence-transformers", "Its `encode` alone"], rows)


if __name__ == "__main__":
    main()
