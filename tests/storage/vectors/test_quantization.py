"""The `quantization` settings, through the command and the real model, in every layer."""

import json
from itertools import product

from tests.helpers import commit, snapshot

VERBS = ["load", "parse", "render", "retry", "encrypt", "archive", "validate", "schedule", "merge", "print"]
THINGS = ["invoice", "avatar", "ticket", "coupon", "webhook", "report", "session", "parcel", "review", "cart"]
PLACES = [
    "billing",
    "mobile",
    "admin",
    "search",
    "export",
    "audit",
    "staging",
    "email",
    "queue",
    "api",
    "cron",
]
FILLER = list(product(VERBS, THINGS, PLACES))
ASKED = {
    "project": ("which animal is our mascot", "The company emblem is a giraffe", "--level", "project"),
    "global": ("what drink do I like", "I always have green tea", "--level", "global"),
    "episode": ("who got sick", "Maria caught the flu", "--in", "episode"),
    "code": ("bake bread", "sourdough_loaf_oven", "--in", "code"),
}


def write_lines(path, lines):
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


def snapshots(home, suffix):
    return list((home / "cache").rglob(f"*.{suffix}"))


def test_every_layer_is_quantized_and_switching_loses_nothing(cli, home, repo, tmp_path):
    from mnemo import Mnemo

    cli("config", "set", "consolidation.auto", "false")
    cli("config", "set", "quantization.enabled", "true")
    filler = [f"{verb} the {thing} in {place}" for verb, thing, place in FILLER]
    for level, flags in {"project": [], "global": ["--global"]}.items():
        lines = ({"text": text} for text in [*filler, ASKED[level][1]])
        cli("import", write_lines(tmp_path / "memories.jsonl", lines), *flags)
    turns = (
        {"session": f"s{n // 50}", "id": f"t{n}", "speaker": "user", "text": text, "time": "2026-03-14"}
        for n, text in enumerate([*filler, ASKED["episode"][1]])
    )
    cli("import", write_lines(tmp_path / "turns.jsonl", turns), "--from", "turns")
    names = [*map("_".join, FILLER), ASKED["code"][1]]
    commit(repo, {f"src/{name}.py": f"def {name}(value):\n    return value\n" for name in names})
    cli("learn")
    assert len(snapshots(home, "codes")) == 4

    def answers():
        # One process, and enough searches for it to take up the codes.
        with Mnemo(home=home, project=repo) as memory:
            for _ in range(40):
                memory.remember("warm the indexes", min_score=0, reinforce=False)
            for cue, expected, flag, value in ASKED.values():
                scope = {"level": value, "kinds": ["memory"]} if flag == "--level" else {"kinds": [value]}
                best = memory.remember(cue, min_score=0, reinforce=False, **scope).results[0]
                assert expected in best.text
                yield best.id, round(best.score, 2)

    first, sizes = list(answers()), []
    files = snapshot(home / "projects")
    for key, value in [("bits", 1), ("bits", 2), ("enabled", "false")]:
        cli("config", "set", f"quantization.{key}", value)
        assert cli("consolidate", "--index-only")["embedded"] == 0
        assert list(answers()) == first
        sizes.append(sum(path.stat().st_size for path in snapshots(home, "codes")))
    assert sizes[0] < sizes[1] < sizes[2]
    assert files
    assert snapshot(home / "projects") == files


def test_a_width_that_does_not_exist_is_refused(cli):
    assert "bits" in cli.error("config", "set", "quantization.bits", "8")["message"]


def test_forgetting_down_to_nothing(memory):
    saved = [memory.memorize(f"Billing retries the {thing} twice").id for thing in [*THINGS, "refund", "tax"]]

    def found():
        return {result.id for result in memory.remember("billing retries", min_score=0, budget=0).results}

    for id in saved[:9]:
        memory.forget(id)
    assert found() == set(saved[9:])
    for id in saved[9:]:
        memory.forget(id)
    assert found() == set()
