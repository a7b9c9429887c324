"""How many made-up secrets redaction catches, what else it touches, and how fast it is.

python -m benches.secrets [--seed N] [--peer] [--show] [REPOSITORY_OR_FOLDER...]
"""

import argparse
import io
import json
import random
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from benches.teams import saved_transcripts
from mnemo.redact import MARK, redact
from support.secrets import filled_forms, made_up_secrets, survives

TRANSCRIPTS = "entire/checkpoints/v1"
DOCUMENT = re.compile(r"(?i)\.(?:mdx?|rst|txt|adoc)$|^(?:README|NEWS|METADATA)$")
LARGEST = 1 << 20


def flagged_by_peer(texts: list[str]) -> list[bool]:
    """Whether detect-secrets flags each text as a file, with its default plugins and no network."""
    from detect_secrets.core.scan import scan_file
    from detect_secrets.settings import default_settings

    with default_settings() as settings, tempfile.TemporaryDirectory() as folder:
        settings.disable_filters("detect_secrets.filters.common.is_ignored_due_to_verification_policies")
        file = Path(folder, "notes.txt")
        return [bool(file.write_text(text)) and any(scan_file(str(file))) for text in texts]


def git(repository: Path, *arguments: str, given: bytes = b"") -> bytes:
    return subprocess.run(
        ["git", "-C", repository, *arguments], input=given, capture_output=True, check=True
    ).stdout


def files_at(repository: Path, revision: str) -> Iterator[tuple[str, str, int]]:
    """The path, blob and size of each file."""
    for line in git(repository, "ls-tree", "-rl", revision).decode().splitlines():
        _, _, blob, size, path = line.split(None, 4)
        if size.isdigit():
            yield path, blob, int(size)


def contents(repository: Path, blobs: list[str]) -> Iterator[str]:
    stream = io.BytesIO(git(repository, "cat-file", "--batch", given="\n".join(blobs).encode()))
    while header := stream.readline():
        content = stream.read(int(header.split()[2]) + 1)[:-1]
        if b"\0" not in content:
            yield content.decode(errors="replace")


def turns(repository: Path) -> Iterator[str]:
    """What users typed and agents answered, from the longest transcript of each conversation."""
    for transcript in saved_transcripts(repository, TRANSCRIPTS):
        for line in transcript.split("\n"):
            with suppress(ValueError, KeyError, TypeError):
                said = json.loads(line)["message"]["content"]
                yield from [said] if isinstance(said, str) else [it["text"] for it in said if "text" in it]


def ordinary_texts(path: Path) -> Iterator[tuple[str, Iterable[str]]]:
    """Each sort of text in a git repository, or the documents in a plain folder."""
    if not (path / "HEAD").exists() and not (path / ".git").exists():
        files = (it for it in sorted(path.rglob("*")) if it.is_file() and DOCUMENT.search(it.name))
        yield "docs", (it.read_text(errors="replace") for it in files if it.stat().st_size < LARGEST)
        return
    tracked = [(name, blob) for name, blob, size in files_at(path, "HEAD") if size < LARGEST]
    yield "docs", contents(path, [blob for name, blob in tracked if DOCUMENT.search(name)])
    yield "commit messages", git(path, "log", "-z", "--format=%B").decode(errors="replace").split("\0")
    if git(path, "branch", "--list", TRANSCRIPTS):
        yield "transcripts", turns(path)
    yield "code", contents(path, [blob for name, blob in tracked if not DOCUMENT.search(name)])


def report_secrets(seed: int, *, peer: bool) -> None:
    chance = random.Random(seed)
    cases = list(made_up_secrets(chance, 100))
    for name in ("tuning", "fresh"):
        for form, text, secret in filled_forms(name, chance, 50):
            sort = "passwords" if "‹password›" in form else "keys and tokens"
            cases.append((f"{name}.txt: {sort}", text, secret))
    total, caught, flagged = Counter[str](), Counter[str](), Counter[str]()
    flags = flagged_by_peer([text for _, text, _ in cases]) if peer else [False] * len(cases)
    for (group, text, secret), flag in zip(cases, flags, strict=True):
        total[group] += 1
        caught[group] += not survives(secret, redact(text)[0])
        flagged[group] += flag
    print("| Made-up secrets | Cases | Removed | Flagged by detect-secrets |\n|---|---|---|---|")
    for group, count in total.items():
        theirs = f"{flagged[group] / count:.1%}" if peer else "not run"
        print(f"| {group} | {count:,} | {caught[group] / count:.1%} | {theirs} |")


def report_changes(name: str, texts: Iterable[str], *, show: bool) -> None:
    distinct = dict.fromkeys(texts)
    started = time.process_time()
    cleaned = [redact(text)[0] for text in distinct]
    seconds = time.process_time() - started
    lines = [
        pair
        for text, clean in zip(distinct, cleaned, strict=True)
        for pair in zip(text.split("\n"), clean.split("\n"), strict=True)
        if pair[0].strip()
    ]
    changed = [clean for line, clean in lines if line != clean]
    print(f"| {name} | {len(lines):,} | {len(changed)} | {seconds:.2f} |")
    for line in changed if show else ():
        print("   ", line[max(0, line.find(MARK) - 80) :][:160].strip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", type=Path, help="git repositories, or folders of documents")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--peer", action="store_true", help="also run detect-secrets, which must be installed"
    )
    parser.add_argument("--show", action="store_true", help="print each changed line, as redacted")
    options = parser.parse_args()

    report_secrets(options.seed, peer=options.peer)
    print("\n| Ordinary text | Lines | Changed | CPU seconds |\n|---|---|---|---|")
    forms = filled_forms("ordinary", random.Random(options.seed), 1)
    report_changes("ordinary.txt", (text for _, text, _ in forms), show=options.show)
    for path in options.corpora:
        for sort, texts in ordinary_texts(path):
            report_changes(f"{'/'.join(path.parts[-2:])}: {sort}", texts, show=options.show)


if __name__ == "__main__":
    main()
