"""Every writing command, and what must hold after a fault at any of its durable steps."""

import json
import os
import random
import shutil
import signal
import subprocess
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

from mnemo import Mnemo
from mnemo.capture import queue
from mnemo.errors import MnemoError, NotFound
from mnemo.health import checks
from mnemo.records import Filter
from support.fault_injection import FAULTS, Disk
from support.word_vectors import WordVectors

PURGED = "xylophonix"
RULE = f"Never deploy to {PURGED} on a Friday."
NEW = "Walruses guard the cellar"


def _transcript(memory: Mnemo, session: str, prompt: str) -> None:
    path = memory.folder.parent / f"{session}.jsonl"
    row = {"type": "user", "uuid": session, "sessionId": session, "timestamp": "2026-03-01T10:00:00Z"}
    path.write_text(json.dumps({**row, "message": {"role": "user", "content": prompt}}) + "\n")
    memory.run(queue.enqueue, "claude", session, path, final=True)


def _sync(memory: Mnemo) -> None:
    memory.sync_init(str(memory.home.parent / "remote.git"))
    memory.sync()


COMMANDS: dict[str, Callable[[Mnemo], object]] = {
    "memorize": lambda m: m.memorize(NEW),
    "first memorize": lambda m: m.memorize(NEW, level="global"),
    "note": lambda m: m.note(NEW),
    "revise": lambda m: m.revise("heron", NEW),
    "supersede": lambda m: m.memorize(NEW, supersedes="heron"),
    "forget": lambda m: m.forget("heron"),
    "bulk forget": lambda m: m.forget_many(tags="birds", yes=True),
    "purge": lambda m: m.forget("captured", purge=True),
    "restore": lambda m: m.restore("gibbon"),
    "consolidate": lambda m: m.consolidate(),
    "import": lambda m: m.import_(m.folder.parent / "import.jsonl"),
    "report": lambda m: m.report("s1", NEW),
    "learn": lambda m: m.learn(),
    "capture": lambda m: (_transcript(m, "s2", "Always feed the walruses first."), m.capture()),
    "config set": lambda m: m.config.set("recall.budget", 900),
    "export": lambda m: m.export(m.home.parent / "home.tar.gz"),
    "sync": _sync,
    "repair": lambda m: m.doctor(repair=True),
}


@dataclass
class Tally:
    steps: int
    outcomes: Counter[str] = field(default_factory=Counter)
    broken: list[str] = field(default_factory=list)


def run(command: str, folder: Path, sample: int | None = None, seed: int = 0) -> Tally:
    """Every fault at every step, or a `sample` of them. It forks, so call it in a process without threads."""
    with patch("mnemo.workspace.open_embedder", lambda *_: WordVectors()), patch("mnemo.background.start"):
        stage = Stage(folder, COMMANDS[command])
        tally = Tally(len(stage.steps))
        trials = [(fault, at) for at in range(tally.steps) for fault in FAULTS]
        for fault, at in random.Random(seed).sample(trials, min(sample or len(trials), len(trials))):
            try:
                tally.outcomes[stage.trial(fault, at)] += 1
            except Exception as error:
                where = traceback.extract_tb(error.__traceback__)[-1].line
                tally.broken.append(
                    f"{command}, {fault} at step {at} ({stage.steps[at]}): {error!r}; {where}"
                )
        return tally


class Stage:
    """A home with something of every kind in it, put back as it was before each trial."""

    def __init__(self, folder: Path, command: Callable[[Mnemo], object]) -> None:
        self._command = command
        self._live, self._saved = folder / "live", folder / "saved"
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "MNEMO_INBOX_CAPACITY": "4"}
        self._memory = Mnemo(self._live / "home", folder / "shop", env=env)
        self._furnish(folder)
        self._before = self._view()
        self._memory.close()
        shutil.copytree(self._live, self._saved)
        command(self._memory)
        self._after = self._view()
        self.steps = self._attempt(Disk())["steps"]

    def trial(self, fault: str, at: int) -> str:
        """Raises if an invariant is broken, and otherwise says how the command ended."""
        outcome = self._attempt(Disk(fault, at))["outcome"]
        assert outcome in ("acknowledged", "refused", "killed"), outcome
        view = self._check()
        if outcome == "acknowledged" and view != self._after:
            # A conversation that is safely queued is acknowledged, and stored by the next worker.
            assert self._memory.run(queue.backlog).count, ("acknowledged, but", view ^ self._after)
        with suppress(NotFound):
            self._command(self._memory)
        view = self._check()
        # Noting again is a rehearsal, which may change which note is displaced.
        noted = {
            (level, status.replace("inbox", "active"), text) for level, status, text in view ^ self._after
        }
        is_swap = self._command is COMMANDS["note"] and 2 * len(noted) == len(view ^ self._after)
        assert view == self._after or is_swap, ("a second run gives", view ^ self._after)
        self._memory.close()
        shutil.rmtree(self._memory.home / "cache")
        assert self._view() == view, "the index held what the files do not"
        return outcome

    def _check(self) -> set[tuple[str, ...]]:
        memory, view = self._memory, self._view()
        texts = {text for _, _, text in view}
        lost = {text for _, _, text in self._before} & {text for _, _, text in self._after} - texts
        assert not lost, ("lost", lost)
        for _, status, text in view:
            if status in ("active", "inbox"):
                found = memory.remember(text, min_score=0, budget=0, limit=50, reinforce=False).results
                assert text in [result.text for result in found], ("unsearchable", text)
        assert not memory.warnings, memory.warnings
        assert (check := memory.run(checks.index)).status == "ok", check.detail
        for store in (memory.home / "global", *memory.home.glob("projects/*")):
            # What is under `state/` holds no text.
            left = [path for path in store.rglob("*-tmp") if path.relative_to(store).parts[0] != "state"]
            assert not left, ("left over", left)
        if not any(PURGED in text for text in texts):
            files = (path for path in memory.home.rglob("*") if path.is_file())
            # Another process reads them: closing a database's file here would drop this one's locks.
            holding = subprocess.run(["grep", "-l", PURGED, *files], capture_output=True).stdout
            assert not holding, ("purged, but still in", holding)
        return view

    def _view(self) -> set[tuple[str, ...]]:
        """What is stored, without the ids and times that differ from run to run."""
        rows = [("settings", "budget", str(self._memory.config.get("recall.budget").value))]
        everything = Filter(statuses=("inbox", "active", "archived"))
        for store in self._memory.run(lambda ws: ws.stores()):
            for memory in store.memories(everything):
                rows.append((memory.level, memory.status, memory.text))
                rows += {(memory.level, "version", old.text) for old in store.versions(memory.id)}
            for episode in filter(None, (store.episode(listed.id) for listed in store.episodes(Filter()))):
                rows += [(episode.session, "turn", turn.text) for turn in episode.turns]
                rows.append((episode.session, "report", episode.report))
        assert len(set(rows)) == len(rows), ("duplicated", Counter(rows).most_common(1))
        return set(rows)

    def _attempt(self, disk: Disk) -> dict:
        self._memory.close()
        shutil.rmtree(self._live)
        shutil.copytree(self._saved, self._live)
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                disk.install()
                self._memory.status()  # The copies have new times, which is not the trial's business.
                disk.arm()
                os.write(writing, json.dumps({"outcome": self._outcome(), "steps": disk.steps}).encode())
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading, "rb") as pipe:
            said = pipe.read()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return json.loads(said) if said else {"outcome": "killed" if status == -signal.SIGKILL else status}

    def _outcome(self) -> str:
        try:
            self._command(self._memory)
        except MnemoError:
            return "refused"
        except Exception:
            return traceback.format_exc()[-800:]
        return "acknowledged"

    def _furnish(self, folder: Path) -> None:
        memory = self._memory
        memory.folder.mkdir(parents=True)
        (memory.folder / "cart.py").write_text("def total(cart):\n    return sum(cart)\n")
        (folder / "import.jsonl").write_text('{"text": "Otters swim"}\n{"text": "Badgers dig"}\n')
        subprocess.run(["git", "init", "-q", "--bare", self._live / "remote.git"], check=True)
        memory.memorize("The mascot is a heron", name="heron", tags="birds")
        memory.memorize("Storks nest on the roof", tags="birds")
        memory.forget(memory.memorize("Gibbons sing at dawn", name="gibbon").id)
        _transcript(memory, "s1", RULE)
        memory.capture()
        captured = Path(memory.reflect().inbox[0].path)
        lines = captured.read_text().split("\n")
        captured.write_text("\n".join("name: captured" if n.startswith("name:") else n for n in lines))
        for attention, lead in enumerate(("Check the fonts", "Ask about invoices", "Profile the importer")):
            memory.note(lead, attention=0.2 + 0.3 * attention)
        memory.remember("mascot heron")
