"""A checkout's git history: reading commits, and keeping their index true to the branch that is checked out."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

from mnemo import dates
from mnemo.checkout import is_commit
from mnemo.pending import fill
from mnemo.storage.code.checkouts import find_history, make_history
from mnemo.storage.code.history import MAX_CHARACTERS, Commit, History
from mnemo.storage.deletions import Erased
from mnemo.text import passages
from mnemo.text.passages import Passage
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

EMBEDDED = 1000
"""Of the commits that are read at one time, how many of the newest get a vector."""
MAX_CAUGHT_UP = 200
"""A hook takes in this many new or dropped commits, and leaves more to the background."""

_BATCH = 500
_GIST_CHARACTERS = 200
_GIST_WORDS = 3
_BODY_WORDS = 4
_NAMED_PATHS = 30
_MOST_RENAMES = 20
_FIELDS = ("%H", "%P", "%at", "%ct", "%an", "%ae", "%B")
_LOG = ("log", "--no-walk=unsorted", "--stdin", "-z", "--no-show-signature", "--encoding=UTF-8")
_LAST_SECOND = 253_370_000_000
"""Git takes any date, and Python none past the year 9999."""

_BOT = re.compile(
    r"(?i)\[bot\]|(?:^|[ <_-])(?:bot|dependabot|renovate|github-actions|greenkeeper)(?:[ @>]|$)"
)
# What a pull request's template and the tools leave in a message.
_FORMALITIES = re.compile(
    r"(?s:<!--.{0,2000}?-->)"
    r"|(?mi:^(?:[\w-]{1,30}-(?:by|id|checkpoint|session): .*|-{3,}|\(cherry picked from .*|🤖 .*)$)"
)
_LINK = re.compile(r"https?://\S+")


@dataclass(frozen=True, slots=True)
class ShownCommit:
    id: str
    commit: str
    time: str
    author: str
    text: str
    paths: list[str]
    kind: Literal["commit"] = "commit"


def update(ws: Workspace, *, hurried: bool = False, afresh: bool = False) -> History | None:
    """The history as it stands now. Git is run only if the checkout has moved.

    None outside git, before the first commit, and where a `hurried` caller would have to wait.
    """
    if not (head := ws.checkout.commit):
        return None
    history, shallow = make_history(ws.home, ws.checkout), _shallow(ws)
    history.index.layer.quantization = ws.config.quantization
    # A clone that is deepened has more to say of its oldest commits too.
    settings = f"{passages.VERSION} {ws.config.redaction.personal} {ws.erased.mark} {sorted(shallow)}"
    state, before = (settings, f"{head} {ws.config.code.max_commits}"), history.state()
    if afresh or before[0] not in ("", settings):
        history.db.discard()
    elif before == state:
        return history
    if (reachable := _reachable(ws, head)) is not None:
        known = history.numbers()
        new = [hash for hash in reachable if hash not in known]
        if hurried and len(new) + len(known.keys() - reachable) > MAX_CAUGHT_UP:
            ws.ask_for("learn", "--refresh")
            return None
        if len(read := _indexed(ws, new, shallow)) == len(new):
            history.update(state, set(reachable), reversed(read))
            return history
    ws.warn("Git could not read this checkout's history, so commits are left out. Try `git log`.")
    return None


def fill_vectors(ws: Workspace, history: History, limit: int | None = None) -> int:
    """Give vectors to the commits that wait for one, unless they are more than `limit`. Returns those computed."""
    if not ws.embedder:
        return 0
    history.index.use_model(ws.embedder.model)
    if (waiting := history.index.size().pending) > (waiting if limit is None else limit):
        return 0
    return fill(ws, history.index, range(waiting), limit=limit, shared=history.shared).computed


def count(ws: Workspace) -> int:
    """How many commits are indexed, as of the last update."""
    history = find_history(ws.home, ws.checkout)
    return history.index.size().owners if history else 0


def holding(ws: Workspace, erased: Erased) -> list[str]:
    """The hashes of the indexed commits whose messages hold one of these strings."""
    history = find_history(ws.home, ws.checkout)
    commits = history.commits(history.latest()).values() if history else ()
    return [it.hash for it in commits if erased.text(it.text) != it.text]


def gist(text: str) -> str:
    """What the model reads of a message."""
    return " ".join(_LINK.sub("", text[: 4 * _GIST_CHARACTERS]).split())[:_GIST_CHARACTERS]


def show(ws: Workspace, name: str) -> ShownCommit | None:
    """The commit whose hash begins so, with its whole message. It need not be in the index."""
    if not (ws.checkout.is_git and is_commit(name := name.strip().lower())):
        return None
    found = _commits_in(ws, _log(ws, [f"{name}^{{commit}}"]), _shallow(ws))
    if not (it := next((it for it in found if it.hash.startswith(name)), None)):
        return None
    paths = list(map(ws.redact, it.changes))
    return ShownCommit(it.hash, it.hash, dates.stamp(it.time), it.author, ws.redact(it.text), paths)


def touching(ws: Workspace, history: History, path: str) -> dict[int, str]:
    """By key, newest first, the commits that changed a file or folder, each with the path that it had then."""
    found: dict[int, str] = {}
    place = {key: at for at, key in enumerate(history.latest())}
    names = [(path, -1)]
    for name, renamed_at in islice(names, _MOST_RENAMES):
        for key, hash, changes in history.changes(name):
            own = (it for it in changes if not name or f"{it}/".startswith(f"{name}/"))
            if place.get(key, -1) > renamed_at and (changed := next(own, None)):
                found.setdefault(key, changed)
                may_be_renamed = changes.get(name) == "A" and "D" in changes.values()
                if may_be_renamed and (earlier := _earlier_name(ws, hash, name)):
                    names.append((earlier, place[key]))
                    break
    return {key: found[key] for key in sorted(found, key=place.__getitem__)}


def _earlier_name(ws: Workspace, hash: str, path: str) -> str | None:
    """A partial clone lacks the old contents, and there git can tell only the renames that changed nothing."""
    renames = ("diff-tree", "-r", "-z", "--no-commit-id", "--name-status", "--diff-filter=R", hash)
    said = _git(ws, *renames, "-M") or _git(ws, *renames, "-M100%") or ""
    fields = said.split("\0")
    return dict(zip(fields[2::3], fields[1::3], strict=True)).get(path)


def _reachable(ws: Workspace, head: str) -> list[str] | None:
    """Newest first."""
    said = _git(ws, "rev-list", f"--max-count={ws.config.code.max_commits}", head, "--")
    return None if said is None else said.split()


def _shallow(ws: Workspace) -> set[str]:
    """The commits at which a shallow clone ends."""
    with suppress(OSError):
        return set(Path(ws.checkout.common_folder, "shallow").read_text("latin-1").split())
    return set()


def _indexed(ws: Workspace, hashes: Sequence[str], shallow: Collection[str]) -> list[tuple[Commit, Passage]]:
    """Git reads the next batch while the last is taken apart."""
    from concurrent.futures import ThreadPoolExecutor

    found: list[tuple[Commit, Passage]] = []
    batches, room = [hashes[at : at + _BATCH] for at in range(0, len(hashes), _BATCH)], EMBEDDED
    with ThreadPoolExecutor(1) as pool:
        for log in pool.map(partial(_log, ws), batches):
            for commit in _commits_in(ws, log, shallow):
                found.append(_as_passage(ws, commit, may_embed=room > 0))
                room -= bool(found[-1][1].embedded)
            ws.progress("Reading commits", len(found), len(hashes))
    return found


def _as_passage(ws: Workspace, commit: Commit, *, may_embed: bool) -> tuple[Commit, Passage]:
    # Secrets go before the cut, which could leave half of one.
    text = _without_formalities(_safe(ws, commit.text[: 4 * MAX_CHARACTERS]))[:MAX_CHARACTERS]
    subject, _, body = _LINK.sub("", text).partition("\n")
    words = terms(subject) + (explaining := terms(body))
    if commit.sort == "explained" and len(explaining) < _BODY_WORDS:
        commit = commit._replace(sort="bare")
    embedded = gist(text) if may_embed and commit.sort != "routine" and len(words) >= _GIST_WORDS else ""
    words += dict.fromkeys(terms(" ".join(islice(commit.changes, _NAMED_PATHS))))
    return commit, Passage(text, embedded, tuple(words), commit.time, speaker=commit.author)


def _without_formalities(text: str) -> str:
    """A squashed pull request also repeats its subject, as the first of a list."""
    subject, _, body = _FORMALITIES.sub("", text.replace("\r\n", "\n")).strip().partition("\n")
    repeated = "* " + re.sub(r" \(#\d+\)$", "", subject)
    lines = (line.rstrip() for line in body.split("\n") if line != repeated)
    return re.sub(r"\n{3,}", "\n\n", "\n".join([subject, *lines])).strip()


def _log(ws: Workspace, names: Sequence[str]) -> str:
    """A clone that lacks the old trees gives no paths."""
    log, asked = (*_LOG, "--format=%x00" + "%x00".join(_FIELDS)), "\n".join(names)
    said = _git(ws, *log, "--name-status", "--no-renames", "--root", input=asked)
    return said or _git(ws, *log, input=asked) or ""


def _commits_in(ws: Workspace, log: str, shallow: Collection[str]) -> Iterator[Commit]:
    """Their messages are not yet safe to show."""
    fields = iter(log.split("\0")[1:])
    while head := list(islice(fields, len(_FIELDS))):
        hash, parents, written, landed, author, address, message = head
        changes = {ws.erased.text(next(fields)): status.strip() for status in iter(fields.__next__, "")}
        is_routine = " " in parents or _BOT.search(f"{author[:100]} <{address[:100]}>")
        yield Commit(
            hash,
            "routine" if is_routine else "explained",
            datetime.fromtimestamp(_seconds(written), UTC),
            _seconds(landed),
            ws.once(_safe, author[:100]),
            message.strip(),
            # Where a shallow clone ends, every file seems to have been added.
            {} if hash in shallow else changes,
        )


def _seconds(said: str) -> int:
    return min(int(said), _LAST_SECOND) if said.isdigit() else 0


def _safe(ws: Workspace, text: str) -> str:
    """A warning would come again at every later search."""
    return ws.redact(text, quietly=True)


def _git(ws: Workspace, *arguments: str, input: str = "") -> str | None:
    said = ws.checkout.ask(*arguments, input=input.encode())
    return None if said is None else said.decode(errors="replace")
