"""Fit the weights that decide which earlier conversations are injected, and measure them on other projects.

    python -m benches.precedents --related LABELS.json CLONE --team LABELS.json CLONE --team ... --keep FOLDER

Features come from mnemo's own code and real stores, which are kept in FOLDER. The figures come from the prompt
hook, under weights that were fitted without the project. docs/benchmarks/precedents.md describes the sets.
"""

import argparse
import json
import os
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benches.recall_common import print_table
from benches.relevance import Example, Weights, logistic
from benches.relevance_teams import kept, read_team
from benches.teams import conversations, git
from mnemo import Mnemo, dates
from mnemo.agents import hooks
from mnemo.capture.conversation import spoken
from mnemo.formulas import Features
from mnemo.recall import precedents
from mnemo.recall.outcomes import Outcomes
from mnemo.records import Episode, Filter, Turn, episode_id, new_id

_WORDS = ["first words", "lead", "opening margin", "wordiness"]
FEATURES = {"conversation": [*_WORDS, "meaning"], "conversation, by words": [*_WORDS, "rarest word"]}
WORTH = {"report": 20, "title": 7, "title, few": 7, "invented": 7, "own": 2, "foreign": 7, "error": 2}
"""Of a case, by its set. Some of a team's own prompts and errors do have a precedent, but none is labelled."""
LINKED = 7
"""A precedent that is missed counts this many times as much as one that is injected for nothing."""
_FOREIGN_PROMPTS = 120
_INVENTED_STORES = (1, 1, 1, 2, 3, 5, 8, 20)


@dataclass(frozen=True)
class Case:
    set: str
    project: str
    """What is held out together."""
    store: str
    text: str
    wanted: str = ""
    """The id of the conversation that should arrive."""
    failed: bool = False
    session: str = ""
    """Cases with the same one are played as one conversation."""


def opened(place: Path, store: str, provider: str = "onnx") -> Mnemo:
    (folder := place / store / "project").mkdir(parents=True, exist_ok=True)
    env = {**os.environ, "MNEMO_EMBEDDING_PROVIDER": provider, "MNEMO_AGENTS_CAPTURE": "false"}
    return Mnemo(home=place / store / "home", project=folder, env=env | {"MNEMO_CONSOLIDATION_AUTO": "false"})


def imported(place: Path, store: str, transcripts: dict[str, list[dict[str, object]]]) -> list[Episode]:
    """By session, as though they had been held in the store's project. No vector is computed."""
    with opened(place, store, "none") as memory, TemporaryDirectory() as scratch:
        ws = memory.workspace()
        for session, rows in transcripts.items():
            old = json.dumps(next(row["cwd"] for row in rows if "cwd" in row))[1:-1]
            lines = "".join(json.dumps(row | {"sessionId": session}) + "\n" for row in rows)
            (file := Path(scratch, f"{session}.jsonl")).write_text(lines.replace(old, str(ws.folder)))
            memory.import_(file, format="claude")
        own = memory.workspace().stores()[0]
        return [it for listed in own.episodes(Filter()) if (it := own.episode(listed.id))]


def stored(place: Path, store: str, episodes: Sequence[Episode]) -> str:
    with opened(place, store, "none") as memory:
        memory.workspace().store_to_write("project").put_episodes(episodes, "bench")
    return store


def related(place: Path, labels_file: Path, clone: Path) -> list[Case]:
    """Each report, then its title alone, and the title in a store of three conversations."""
    labels, chance = json.loads(labels_file.read_text()), random.Random(0)
    listed = git(clone, "ls-tree", "-r", "--name-only", labels["commit"], "cases").splitlines()
    paths = {Path(path).name: f"{labels['commit']}:{path}" for path in listed}
    cases = []
    for project in sorted({task.partition("__")[0] for task in labels["conversations"].values()}):
        files = [file for file, task in labels["conversations"].items() if task.startswith(f"{project}__")]
        lines = {Path(file).stem: git(clone, "show", paths[file]).split("\n") for file in files}
        rows = {session: [json.loads(it) for it in own if it[:1] == "{"] for session, own in lines.items()}
        episodes = imported(place, project, rows)
        for name in (it for it in [*labels["linked"], *labels["unrelated"]] if it.startswith(f"{project}__")):
            report = json.loads(git(clone, "show", paths[f"{name}.json"]))["problem_statement"]
            wanted = episode_id(Path(labels["linked"][name]).stem) if name in labels["linked"] else ""
            few = sorted(episodes, key=lambda it: (it.id != wanted, chance.random()))[:3]
            case, title = Case("report", project, project, report, wanted), report.strip().split("\n")[0]
            cases += [case, replace(case, set="title", text=title)]
            cases.append(replace(case, set="title, few", text=title, store=stored(place, name, few)))
    return cases


def teams(place: Path, given: Sequence[tuple[Path, Path]]) -> list[Case]:
    """Each team's later prompts and errors, and other teams' prompts, asked of its earlier conversations."""
    own: list[Case] = []
    for labels_file, clone in given:
        team = read_team(labels_file, clone)
        later = {prompt["id"] for prompt in team.labels["prompts"]}
        earlier = (
            [row for row in rows if row["timestamp"] < team.labels["cut"]]
            for rows in conversations(clone, team.labels["commit"])
            if not any(row["uuid"][:8] in later for row in rows)
        )
        imported(place, team.name, {rows[0]["uuid"]: rows for rows in earlier if rows})
        own += [
            Case(
                "error" if field == "error" else "own",
                team.name,
                team.name,
                text,
                "",
                field == "error",
                f"{team.name}-{number}",
            )
            for number, steps in enumerate(team.conversations)
            for step in steps
            for field in ("prompt", "error")
            if step.fields.get("tool_name", "Bash") == "Bash" and (text := spoken(step.fields.get(field, "")))
        ]
    prompts = {
        it.stem: [case for case in own if (case.set, case.project) == ("own", it.stem)] for it, _ in given
    }
    return own + [
        replace(case, set="foreign", project=name, store=name)
        for name in prompts
        for other in prompts.keys() - {name}
        for case in prompts[other][:_FOREIGN_PROMPTS]
    ]


def invented(place: Path) -> Iterator[Case]:
    """Brief prompts and errors, in stores from one outcome up. Some stores hold one outcome four times."""
    data, chance = (
        json.loads(Path(__file__).with_name("data").joinpath("precedents.json").read_bytes()),
        random.Random(0),
    )
    for half in (0, 1):
        outcomes = data["outcomes"][half::2]
        for number, size in enumerate(_INVENTED_STORES):
            chosen = chance.sample(outcomes, min(size, len(outcomes)))
            times = [1 + 3 * (number % 3 == 2 and at == 0) for at in range(len(chosen))]
            episodes = [
                _episode(it["request"], it["conclusion"], it["files"], n)
                for it, n in zip(chosen, times, strict=True)
            ]
            store = stored(place, f"invented-{half}-{number}", episodes)
            for it, wanted in [*zip(chosen, (it.id for it in episodes), strict=True), (data, "")]:
                for kind in ("prompts", "errors"):
                    for text in it[kind] if wanted else it[kind][half::2]:
                        yield Case("invented", f"invented-{half}", store, text, wanted, kind == "errors")


def _episode(request: str, conclusion: str, files: list[str], times: int = 1) -> Episode:
    now, session = dates.now(), new_id()
    said = [("user", request, tuple(files)), ("assistant", conclusion, ())] * times
    turns = tuple(Turn(str(at), who, text, now, edited) for at, (who, text, edited) in enumerate(said))
    return Episode(episode_id(session), session, "", now, now, turns, host="claude")


def weighed(place: Path, cases: Sequence[Case]) -> list[list[tuple[Features, bool]]]:
    """For each case, its likeliest candidates by words, and whether each is the wanted one."""
    found = []
    for case in cases:
        with opened(place, case.store) as memory:
            ws = memory.workspace()
            task = precedents.read_task(ws, case.text, failed=case.failed)
            matches = precedents.matches(task, Outcomes(ws.stores()[0])) if task else []
            matches.sort(key=lambda it: -it.features["word cosine"])
            matches = precedents.with_meaning(ws, task, matches[: precedents.MOST]) if task else []
            found.append([(it.features, it.precedent.id.startswith(f"{case.wanted}:")) for it in matches])
    return found


def fit(cases: Sequence[Case], found: Sequence[list[tuple[Features, bool]]], without: str = "") -> Weights:
    examples: list[Example] = [
        (features, wanted, WORTH[case.set] * (LINKED if wanted else 1))
        for case, own in zip(cases, found, strict=True)
        for features, wanted in own
        if case.project != without
    ]
    return {model: logistic(examples, names) for model, names in FEATURES.items()}


def through_the_hook(place: Path, case: Case, session: str, provider: str) -> str:
    event = {"hook_event_name": "UserPromptSubmit", "prompt": case.text}
    if case.failed:
        event = {"hook_event_name": "PostToolUseFailure", "tool_name": "Bash", "error": case.text}
    with opened(place, case.store, provider) as memory:
        ws = memory.workspace()
        payload = json.dumps(event | {"session_id": session, "cwd": str(ws.folder)}).encode()
        said = hooks.run("claude", payload, {**ws.env, "MNEMO_HOME": str(ws.home.path)}, ws.folder)
    text = str(json.loads(said or "{}").get("hookSpecificOutput", {}).get("additionalContext", ""))
    return text if "(conversation " in text else ""  # An import also makes a few notes.


def report(
    place: Path, cases: Sequence[Case], weights: dict[str, Weights], provider: str, show: bool
) -> None:
    counts, run, most = {name: Counter[str]() for name in WORTH}, new_id(), 0
    for number, case in enumerate(cases):
        session = f"{run}-{case.store}-{case.session or number}"
        with patch.dict(precedents.weights(), weights[case.project]):
            text = through_the_hook(place, case, session, provider)
        n, most = counts[case.set], max(most, len(text.encode()))
        n.update(linked=1, arrived=case.wanted in text) if case.wanted else n.update(
            others=1, silent=not text
        )
        n["bytes"] += len(text.encode())
        if show and text and not case.wanted:
            print(f"--- {case.set}: {case.text[:300]!r}\n{text}")
    played = len({case.session for case in cases if case.set == "own"})
    rows = [
        [
            name,
            f"{n['arrived'] / n['linked']:.2f} of {n['linked']}" if n["linked"] else "",
            f"{n['silent'] / n['others']:.3f} of {n['others']}",
            f"{n['bytes'] / played:.0f}" if name in ("own", "error") else "",
        ]
        for name, n in counts.items()
        if n
    ]
    print(f"\n## embedding.provider = {provider}; the largest injection has {most:,} bytes")
    print_table(["Held out", "Linked that arrive", "Others that get nothing", "Bytes a conversation"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    pair = {"nargs": 2, "type": Path, "required": True, "metavar": ("LABELS", "CLONE")}
    parser.add_argument("--related", **pair)
    parser.add_argument("--team", action="append", **pair)
    parser.add_argument("--keep", type=Path, required=True, help="delete features.pickle after changing one")
    parser.add_argument("--show", action="store_true", help="print what is injected where nothing is linked")
    parser.add_argument("--write", action="store_true", help="replace mnemo's weights")
    args = parser.parse_args()
    (place := args.keep.resolve()).mkdir(parents=True, exist_ok=True)
    cases = kept(
        place / "cases.pickle",
        lambda: [*related(place, *args.related), *teams(place, args.team), *invented(place)],
    )
    found = kept(place / "features.pickle", partial(weighed, place, cases))
    if args.write:
        path = Path(precedents.__file__).with_suffix(".json")
        path.write_text(json.dumps(json.loads(path.read_bytes()) | fit(cases, found), indent=2) + "\n")
    weights = {project: fit(cases, found, project) for project in {case.project for case in cases}}
    for provider in ("onnx", "none"):
        report(place, cases, weights, provider, args.show and provider == "onnx")


if __name__ == "__main__":
    main()
