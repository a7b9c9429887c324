"""Fit the weights that decide which commits are injected, and measure them on repositories left out of the fit.

    python -m benches.commits CLONE... --team LABELS.json CLONE --team ... --keep FOLDER [--write]

Features come from mnemo's own code and real indexes. The figures come from the hooks, which are shown only the
history of each case. docs/benchmarks/history.md describes the sets.
"""

import argparse
import json
import os
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from benches import teams as public
from benches.commit_cases import Case, cases
from benches.recall_common import print_table
from benches.relevance import Example, Weights, logistic
from benches.relevance_teams import kept, read_team
from mnemo import Mnemo
from mnemo.agents import hooks
from mnemo.capture.conversation import spoken
from mnemo.code import history
from mnemo.formulas import Features
from mnemo.recall import precedents
from mnemo.recall.commits import ID_CHARACTERS, Commits
from mnemo.records import new_id
from mnemo.storage.code.checkouts import make_history
from mnemo.workspace import Workspace
from support.repos import commit, git, make_repo

_WORDS = ["word cosine", "subject", "opening", "rarest word", "behind", "files"]
FEATURES = {"commit": [*_WORDS, "meaning"], "commit, by words": _WORDS}
WORTH = {
    **{"account": 1, "first line": 0.4, "short history": 0.3, "long after": 0.4},
    **{"invented": 1, "own": 1, "foreign": 1, "error": 0.5},
}
"""Of a case, by its set. Some of a team's own prompts and errors do have a precedent, but none is labelled."""
LINKED = 6
"""A commit that is missed counts this many times as much as one that is injected for nothing."""
_EMBEDDED = 3
_FOREIGN_PROMPTS = 60
_INVENTED_HISTORIES = (1, 2, 3, 5, 8, 20)

Weighed = list[tuple[Features, bool]]


def teams(given: Sequence[tuple[Path, Path]]) -> dict[Path, list[Case]]:
    """Each team's later prompts and errors, and other teams' prompts, asked of its history up to then."""
    own = {}
    for labels, clone in given:
        team = read_team(labels, clone)
        hashes = public.git(clone, "rev-list", team.labels["checkout"]).split()
        own[clone] = [
            Case("own" if field == "prompt" else "error", text, hashes, (), field == "error", name)
            for name, steps in zip(iter(new_id, None), team.conversations, strict=False)
            for step in steps
            for field in ("prompt", "error")
            if step.fields.get("tool_name", "Bash") == "Bash" and (text := spoken(step.fields.get(field, "")))
        ]
    prompts = {
        clone: [it for it in found if it.set == "own"][:_FOREIGN_PROMPTS] for clone, found in own.items()
    }
    return {
        clone: found
        + [
            replace(it, set="foreign", history=found[0].history)
            for of in own
            if of != clone
            for it in prompts[of]
        ]
        for clone, found in own.items()
    }


def invented(folder: Path, half: int) -> list[Case]:
    """Brief prompts and errors, in histories from one commit up, made of half the outcomes in `precedents.json`."""
    data = json.loads(Path(__file__).with_name("data").joinpath("precedents.json").read_bytes())
    outcomes, chance, found = {}, random.Random(0), []
    make_repo(folder)
    for it in data["outcomes"][half::2]:
        commit(folder, dict.fromkeys(it["files"], it["request"]), f"{it['request']}\n\n{it['conclusion']}")
        outcomes[git(folder, "rev-parse", "HEAD")] = it
    for size in _INVENTED_HISTORIES:
        hashes = chance.sample(list(outcomes), min(size, len(outcomes)))
        for kind in ("prompts", "errors"):
            case = Case("invented", "", hashes, failed=kind == "errors")
            found += [replace(case, text=it, linked=[hash]) for hash in hashes for it in outcomes[hash][kind]]
            found += [replace(case, text=it) for it in data[kind][half::2]]
    return found


def played(place: Path, clone: Path, own: Sequence[Case]) -> Iterator[tuple[Case, Workspace]]:
    """Each case, while the index holds just its history. The checkout has no files."""
    if not (folder := place / "checkouts" / "-".join(clone.parts[-2:])).exists():
        public.git(place, "clone", "-q", "--shared", "--no-checkout", str(clone), str(folder))
    env = {**os.environ, "MNEMO_AGENTS_CAPTURE": "false", "MNEMO_CONSOLIDATION_AUTO": "false"}
    with Mnemo(home=place / "home", project=folder, env=env | {"MNEMO_HOME": str(place / "home")}) as memory:
        memory.learn(vectors=False)
        ws, hashes = memory.workspace(), None
        for case in own:
            if hashes is not case.history:
                hashes = case.history
                make_history(ws.home, ws.checkout).db.many("UPDATE state SET head = ''", [()])
                with patch.object(history, "_reachable", return_value=hashes[: ws.config.code.max_commits]):
                    history.update(ws)
            yield case, ws


def weighed(place: Path, clone: Path, own: Sequence[Case]) -> list[Weighed]:
    """For each case, its candidates, and whether each is a named one. The closest are judged by meaning too."""
    found = []
    for case, ws in played(place, clone, own):
        task = precedents.read_task(ws, case.text, failed=case.failed)
        matches = precedents.matches(task, Commits(make_history(ws.home, ws.checkout))) if task else []
        matches.sort(key=lambda it: it.features["behind"] / 20 - it.features["word cosine"])
        if task:
            matches[:_EMBEDDED] = precedents.with_meaning(ws, task, matches[:_EMBEDDED])
        linked = {hash[:ID_CHARACTERS] for hash in case.linked}
        found.append([(it.features, it.precedent.id in linked) for it in matches])
    return found


def fit(
    sets: Mapping[Path, list[Case]], found: Mapping[Path, list[Weighed]], without: Path | None
) -> Weights:
    examples: list[Example] = [
        (features, is_named, WORTH[case.set] * (LINKED if is_named else 1))
        for clone in sets.keys() - {without}
        for case, own in zip(sets[clone], found[clone], strict=True)
        for features, is_named in own
    ]
    return {
        model: logistic([it for it in examples if it[0].keys() >= set(names)], names)
        for model, names in FEATURES.items()
    }


def through_the_hook(ws: Workspace, case: Case, session: str, provider: str) -> str:
    event = {"hook_event_name": "UserPromptSubmit", "prompt": case.text}
    if case.failed:
        event = {"hook_event_name": "PostToolUseFailure", "tool_name": "Bash", "error": case.text}
    payload = json.dumps(event | {"session_id": session, "cwd": str(ws.folder)}).encode()
    said = hooks.run("claude", payload, {**ws.env, "MNEMO_EMBEDDING_PROVIDER": provider}, ws.folder)
    return str(json.loads(said or "{}").get("hookSpecificOutput", {}).get("additionalContext", ""))


def report(place: Path, sets: Mapping[Path, list[Case]], weights: Mapping[Path, Weights]) -> None:
    counts = {(name, "onnx"): Counter[str]() for name in WORTH} | {("account", "none"): Counter[str]()}
    most = 0
    for clone, own in sets.items():
        with patch.dict(precedents.weights(), weights[clone]):
            run = new_id()
            for case, ws in played(place, clone, own):
                for (_, provider), n in (it for it in counts.items() if it[0][0] == case.set):
                    text = through_the_hook(ws, case, run + (case.session or new_id()), provider)
                    most = max(most, size := len(text.encode()))
                    n.update(linked=bool(case.linked), others=not case.linked, bytes=size)
                    n.update(
                        arrived=any(it[:8] in text for it in case.linked), silent=not (text or case.linked)
                    )
    conversations = len({it.session for own in sets.values() for it in own if it.set == "own"})
    rows = [
        [
            name + ", without a model" * (provider == "none"),
            f"{n['arrived'] / n['linked']:.2f} of {n['linked']}" if n["linked"] else "",
            f"{n['silent'] / n['others']:.3f} of {n['others']}",
            f"{n['bytes'] / conversations:.0f}" if name in ("own", "error") else "",
        ]
        for (name, provider), n in counts.items()
        if n["others"]
    ]
    print_table(
        ["Held out", "Named commits that arrive", "Others that get nothing", "Bytes a conversation"], rows
    )
    print(f"\nThe largest injection has {most:,} bytes.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("clones", nargs="+", type=Path, metavar="CLONE")
    parser.add_argument(
        "--team", nargs=2, type=Path, action="append", default=[], metavar=("LABELS", "CLONE")
    )
    parser.add_argument("--keep", type=Path, required=True, help="delete features.pickle after changing one")
    parser.add_argument("--write", action="store_true", help="replace mnemo's weights")
    args = parser.parse_args()
    (place := args.keep.resolve()).mkdir(parents=True, exist_ok=True)

    def gathered() -> dict[Path, list[Case]]:
        sets = teams([(labels, clone.resolve()) for labels, clone in args.team])
        sets |= {it: cases(it) + sets.get(it, []) for it in map(Path.resolve, args.clones)}
        return sets | {place / f"half-{it}": invented(place / f"half-{it}", it) for it in (0, 1)}

    sets = kept(place / "cases.pickle", gathered)
    found = kept(place / "features.pickle", lambda: {it: weighed(place, it, own) for it, own in sets.items()})
    if args.write:
        path = Path(precedents.__file__).with_suffix(".json")
        path.write_text(json.dumps(json.loads(path.read_bytes()) | fit(sets, found, None), indent=2) + "\n")
    report(place, sets, {clone: fit(sets, found, clone) for clone in sets})


if __name__ == "__main__":
    main()
