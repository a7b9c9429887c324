"""Time a whole process in the same way for every tool."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# A child's peak memory starts from its parent's, so a bare interpreter starts and times each command.
_STOPWATCH = """
import os, sys, time
report, command = int(sys.argv[1]), sys.argv[2:]
os.set_inheritable(report, False)
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
seconds = time.perf_counter() - start
os.write(report, f"{seconds} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss}".encode())
os._exit(bool(status))
"""


@dataclass(frozen=True)
class Finished:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


def run_process(command: Sequence[object], env: Mapping[str, str], folder: Path, stdin: str = "") -> Finished:
    """Run a command that must succeed."""
    with tempfile.TemporaryFile() as report:
        process = subprocess.run(
            [sys.executable, "-IS", "-c", _STOPWATCH, str(report.fileno()), *map(str, command)],
            env=env,
            cwd=folder,
            input=stdin,
            capture_output=True,
            text=True,
            pass_fds=[report.fileno()],
        )
        if process.returncode:
            raise RuntimeError(f"{command} failed: {process.stdout[-1000:]}{process.stderr[-2000:]}")
        seconds, cpu_seconds, peak_kb = map(float, os.pread(report.fileno(), 100, 0).split())
    return Finished(seconds, cpu_seconds, peak_kb / 1024, process.stdout)


def usage(pid: int) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of a running process. Linux only."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak_kb = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak_kb) / 1024
