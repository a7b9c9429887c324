"""A real team's memories, conversations, code and history as one store, and its later conversations as the input."""

import json
import re
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benches import teams
from benches.processes import run_process, usage
from benches.teams import Row
from benches.timing_ways import Setting, Timing, resident_process
from mnemo import Mnemo
from mnemo.hosts import HOSTS
from support.processes import MNEMO

TOOL_EVENTS_A_PROMPT = 6
"""The rest of a long exchange is written to the transcript, but not timed."""


class Team:
    def __init__(self, labels: Path, clone: Path, folder: Path, copies: int) -> None:
        """The earlier conversations are stored `copies` times, each time a little earlier and as other sessions."""
        self.labels = json.loads(labels.read_text())
        self.label = labels.stem + f" x{copies}" * (copies > 1)
        self._clone, self._copies = clone, copies
        self._folder = folder / f"{labels.stem}-{copies}"
        self.checkout = folder / labels.stem
        self._prompts = {prompt["id"] for prompt in self.labels["prompts"]}
        teams.check_out(clone, self.labels["checkout"], self.checkout)
        held = [
            teams.moved(rows, str(self.checkout))
            for rows in teams.conversations(clone, self.labels["commit"])
        ]
        self._later = [rows for rows in held if self._asked(rows)]
        self._earlier = [
            rows for rows in held if not self._asked(rows) and rows[0]["timestamp"] < self.labels["cut"]
        ]

    def _asked(self, rows: list[Row]) -> list[str]:
        return [teams.text_of(row) for row in rows if row["uuid"][:8] in self._prompts]

    def setting(self, scratch: Path, runs: int, only: list[str], *, back_filling: bool) -> Setting:
        """In a copy of the built home, so that what a run writes is not kept."""
        built, home = self._folder / "home", scratch / self.label / "home"
        if not (self._folder / "built").exists():
            self._build(built)
        shutil.copytree(built, home)
        cues = [prompt for rows in self._later for prompt in self._asked(rows)]
        files = teams.git(self.checkout, "ls-files", "-z").split("\0")[:-1]
        label = self.label + ", during a back-fill" * back_filling
        size, file = len(self.labels["memories"]), self.checkout / files[len(files) // 2]
        setting = Setting(label, home, self.checkout, size, file, scratch, runs, only, cues)
        run_process([MNEMO, "learn"], setting.env(), self.checkout)
        run_process([MNEMO, "consolidate", "--index-only"], setting.env(), self.checkout)
        if back_filling:
            transcripts = self._write_earlier(scratch / self.label / "transcripts", [self._copies])
            run_process([MNEMO, "import", transcripts, "--from", "claude"], setting.env(), self.checkout)
        return setting

    def _build(self, home: Path) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        shift = datetime.now(UTC) - datetime.fromisoformat(self.labels["cut"])
        transcripts = self._write_earlier(self._folder / "transcripts", list(range(self._copies)))
        with Mnemo(home, self.checkout) as memory:
            memory.config.set("consolidation.auto", "false")
            memory.learn()
            for row in self.labels["memories"]:
                refs = [ref for ref in row.get("refs", []) if (self.checkout / ref).is_file()]
                at = datetime.fromisoformat(row["created_at"]) + shift
                memory.memorize(row["text"], type=row["type"], at=at, refs=refs)
            memory.import_(transcripts, format="claude")
            while memory.status().levels["project"].pending_vectors:
                time.sleep(2)
            memory.consolidate(index_only=True)
        shutil.rmtree(transcripts)
        (self._folder / "built").touch()

    def _write_earlier(self, folder: Path, copies: list[int]) -> Path:
        folder.mkdir(parents=True)
        shift = datetime.now(UTC) - datetime.fromisoformat(self.labels["cut"])
        for copy in copies:
            for rows in self._earlier:
                session, late = f"{copy:02}{rows[0]['uuid'][2:]}", shift - timedelta(days=copy)
                with (folder / f"{session}.jsonl").open("w") as file:
                    for row in (it for it in rows if it["timestamp"] < self.labels["cut"]):
                        at = (datetime.fromisoformat(row["timestamp"]) + late).isoformat()
                        own = {"sessionId": session, "uuid": f"{copy:02}{row['uuid'][2:]}", "timestamp": at}
                        print(json.dumps(row | own | _reworded(row, copy)), file=file)
        return folder

    def payloads(self, scratch: Path, prompts: int) -> Iterator[Row]:
        """Those for which Claude Code would run a hook, until this many prompts have been answered."""
        matchers = {hook.event: hook.matcher for hook in HOSTS["claude"].hooks}
        for number, rows in enumerate(self._later):
            transcript = scratch / f"conversation-{number}.jsonl"
            common = {
                "session_id": transcript.stem,
                "cwd": str(self.checkout),
                "transcript_path": str(transcript),
            }
            yield common | {"hook_event_name": "SessionStart", "source": "startup"}
            tools = 0
            for _, fields in teams.events(rows, self._prompts, transcript):
                if "prompt" in fields:
                    if (prompts := prompts - 1) < 0:
                        return
                    tools = 0
                    yield common | fields
                    continue
                is_hooked = re.fullmatch(matchers[fields["hook_event_name"]] or ".*", fields["tool_name"])
                if is_hooked and (tools := tools + 1) <= TOOL_EVENTS_A_PROMPT:
                    yield common | fields


def _reworded(row: Row, copy: int) -> Row:
    """The same words again would be taken for a fork, and stored once."""
    if not (copy and teams.text_of(row)):
        return {}
    blocks = [
        it | {"text": f"Take {copy}. {it['text']}"}
        if it.get("type") == "text" and it["text"][:1].isalpha()
        else it
        for it in teams.blocks(row)
    ]
    return {"message": row["message"] | {"content": blocks}}


def hooks(team: Team, setting: Setting) -> list[Timing]:
    """The later conversations, event by event, through the resident process."""
    env, pairs = setting.env(resident=True), defaultdict(list)
    with resident_process(setting) as pid:
        for payload in team.payloads(setting.scratch, setting.runs):
            done = run_process([MNEMO, "hook", "claude"], env, setting.project, json.dumps(payload))
            floor = run_process([sys.executable, "-c", "pass"], env, setting.project)
            pairs[_name(payload, done.output)].append((done.seconds, floor.seconds))
        peak = usage(pid)[1]
    return [Timing.of(name, "resident", setting.label, its, peak) for name, its in pairs.items()]


def _name(payload: Row, printed: str) -> str:
    if "tool_name" in payload:
        return "tool hook that speaks" if "additionalContext" in printed else "silent tool hook"
    return "prompt hook" if "prompt" in payload else "start hook"
