"""Code search quality: NDCG@10 on labelled queries, and what each ranking rule is worth.

python -m benches.code LABELS.json CLONES [--ablate] [--home FOLDER]

CLONES holds a clone of each labelled repository under its `name`. The clones are left as they are.
"""

import argparse
import json
import math
import subprocess
import tempfile
from pathlib import Path
from statistics import mean
from unittest.mock import patch

from mnemo import Mnemo
from mnemo.code import ranking
from mnemo.recall.hits import FLOOR

UNRELATED = Path(__file__).parent / "data" / "code-unrelated.txt"


def git(folder: Path, *arguments: object) -> str:
    command = ["git", "-C", folder, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, errors="replace").stdout


def check_out(clone: Path, revision: str, folder: Path) -> Path:
    if not folder.exists():
        git(clone, "clone", "-q", "--shared", "--no-checkout", clone.resolve(), folder.resolve())
        git(folder, "checkout", "-q", revision)
    return folder


def learned(repository: dict, clones: Path, home: Path) -> Mnemo:
    name, revision = repository["name"], repository["revision"]
    memory = Mnemo(
        home=home / "home", project=check_out(clones / name, revision, home / f"{name}-{revision[:8]}")
    )
    memory.learn(repository["root"], capacity=0)
    return memory


def ask(memory: Mnemo, query: str) -> list:
    return memory.remember(query, kinds=["code"], budget=0, min_score=0, reinforce=False).results


def ndcg(results: list, query: dict) -> float:
    """Binary. Each label scores once, at the first result that matches it."""
    labels = [
        it if isinstance(it, dict) else {"path": it} for it in query["relevant"] + query.get("secondary", [])
    ]
    ranks = {next((n for n, hit in enumerate(results[:10]) if _matches(hit, it)), None) for it in labels} - {
        None
    }
    return sum(1 / math.log2(n + 2) for n in ranks) / sum(
        1 / math.log2(n + 2) for n in range(min(len(labels), 10))
    )


def _matches(hit, label: dict) -> bool:  # noqa: ANN001
    overlaps = (
        hit.start_line <= label.get("end_line", math.inf) and label.get("start_line", 0) <= hit.end_line
    )
    return hit.path == label["path"] and overlaps


def quality(memory: Mnemo, repository: dict) -> float:
    return mean(ndcg(ask(memory, query["query"]), query) for query in repository["queries"])


def answered(memory: Mnemo, queries: list[str]) -> float:
    """The share of queries whose best hit clears the default floor."""
    return mean(any(hit.score >= FLOOR for hit in ask(memory, query)) for query in queries)


def _cells(figures: list[float]) -> str:
    return " | ".join("" if math.isnan(figure) else f"{figure:.3f}" for figure in figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("clones", type=Path)
    parser.add_argument("--ablate", action="store_true", help="also score without each rule in turn")
    parser.add_argument("--home", type=Path, help="keep checkouts and indexes here between runs")
    arguments = parser.parse_args()
    repositories = json.loads(arguments.labels.read_text())
    with tempfile.TemporaryDirectory() as scratch:
        pairs = [(learned(it, arguments.clones, arguments.home or Path(scratch)), it) for it in repositories]
        print(
            "| Repository | Queries | NDCG@10 | semble, published | Over the floor | Unrelated over the floor |"
        )
        print("|---|---|---|---|---|---|")
        rows = []
        for memory, it in pairs:
            row = [
                quality(memory, it),
                it.get("semble_ndcg10", math.nan),
                answered(memory, [query["query"] for query in it["queries"]]),
                answered(memory, UNRELATED.read_text().splitlines()),
            ]
            rows.append(row)
            print(f"| {it['name']} | {len(it['queries'])} | {_cells(row)} |")
        print(f"| **Mean** | | {_cells([mean(column) for column in zip(*rows, strict=True)])} |")
        if arguments.ablate:
            print("\n| Without | NDCG@10 |\n|---|---|")
            for rule in ranking.WEIGHTS:
                with patch.dict(ranking.WEIGHTS, {rule: 0.0}):
                    print(f"| `{rule}` | {mean(quality(*pair) for pair in pairs):.3f} |")


if __name__ == "__main__":
    main()
