"""Living refs: set them on an old commit, replay the history since, and check every answer.

python -m benches.refs CLONE FOLDER [--commits 200] [--definitions 100] [--follow]

CLONE is a Python repository and FOLDER its source. The truth comes from Python's own parser, not mnemo's: a
definition survives while its qualified name is in its file, or appears in another in the commit that it leaves.
"""

import argparse
import ast
import random
import tempfile
import time
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benches.code import check_out, git
from mnemo import Mnemo
from mnemo.code.refs import anchors
from mnemo.records import Ref
from mnemo.results import CodeRef

Key = tuple[str, str]


@dataclass(frozen=True)
class Truth:
    line: int
    code: str


@cache
def defined_in(content: bytes) -> dict[str, list[Truth]]:
    found: dict[str, list[Truth]] = {}

    def visit(node: ast.AST, owner: str) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                found.setdefault(owner + child.name, []).append(Truth(child.lineno, ast.dump(child)))
                visit(child, f"{owner}{child.name}.")
            elif not isinstance(child, ast.expr):
                visit(child, owner)

    tree = ast.parse(content)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str):
            node.value = ast.Constant(" ".join(node.value.value.split()))
    visit(tree, "")
    return found


def definitions(root: Path, folder: str) -> dict[Key, list[Truth]]:
    files = ((path.relative_to(root).as_posix(), path) for path in sorted((root / folder).rglob("*.py")))
    return {
        (name, symbol): it for name, path in files for symbol, it in defined_in(path.read_bytes()).items()
    }


def successor(key: Key, before: dict[Key, list[Truth]], now: dict[Key, list[Truth]]) -> Key | None:
    if key in now or key not in before:
        return key
    new = [other for other in now if other not in before]
    heirs = [other for other in new if other[1] == key[1]] or [
        other for other in new if other[1].split(".")[-1] == key[1].split(".")[-1]
    ]
    return heirs[0] if len(heirs) == 1 else key


def judge(found: CodeRef, key: Key, original: str, now: dict[Key, list[Truth]]) -> list[str]:
    pointed = now.get((found.path, found.symbol or ""), []) if found.state != "missing" else []
    pointed = [truth for truth in pointed if found.start_line <= truth.line <= found.end_line]
    is_same = any(truth.code == original for truth in pointed)
    verdicts = [found.state]
    if key in now:
        verdicts += ["surviving", *["located"] * bool(pointed and (found.path, found.symbol) == key)]
    if found.state in ("current", "moved") and not is_same:
        verdicts.append("wrongly unchanged")
    if found.state == "changed" and is_same:
        verdicts.append("wrongly changed")
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("folder")
    parser.add_argument("--commits", type=int, default=200)
    parser.add_argument("--definitions", type=int, default=100)
    parser.add_argument(
        "--follow", action="store_true", help="re-point refs at each commit, as consolidate does"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    listed = git(
        arguments.clone,
        "rev-list",
        "--first-parent",
        f"-{arguments.commits + 1}",
        "HEAD",
        "--",
        arguments.folder,
    )
    first, *later = reversed(listed.split())
    tally: Counter[str] = Counter()
    seconds = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        root = check_out(arguments.clone, first, Path(scratch) / "checkout")
        memory = Mnemo(home=Path(scratch) / "home", project=root)
        now = definitions(root, arguments.folder)
        keys = random.Random(0).sample([key for key in now if len(now[key]) == 1], arguments.definitions)
        originals = [now[key][0].code for key in keys]
        refs: list[Ref] = [anchors.anchor(memory.workspace(), "::".join(key)) for key in keys]
        for commit in later:
            git(root, "checkout", "-q", commit)
            before, now = now, definitions(root, arguments.folder)
            keys = [successor(key, before, now) for key in keys]
            ws, started = memory.workspace(), time.process_time()
            located = [anchors.locate(ws, ref) for ref in refs]
            seconds += time.process_time() - started
            for found, key, original in zip(located, keys, originals, strict=True):
                tally.update(judge(found, key, original, now))
            if arguments.follow:
                refs = [anchors.follow(ws, ref) for ref in refs]
    print(
        "| Commits | Refs | Surviving located | Wrongly current or moved | Wrongly changed | States | CPU a ref |"
    )
    print("|---|---|---|---|---|---|---|")
    states = ", ".join(f"{tally[state]:,} {state}" for state in ("current", "moved", "changed", "missing"))
    print(
        f"| {len(later)} | {len(refs)} | {tally['located'] / tally['surviving']:.2%} | {tally['wrongly unchanged']} "
        f"| {tally['wrongly changed']} | {states} | {1000 * seconds / len(later) / len(refs):.1f} ms |"
    )


if __name__ == "__main__":
    main()
