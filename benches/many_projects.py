"""The resident process's descriptors and memory as it serves one project after another.

python -m benches.many_projects [--projects N]
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path


def mnemo(folder: Path, home: Path, *arguments: str) -> dict:
    env = os.environ | {"MNEMO_HOME": str(home)}
    run = subprocess.run(["mnemo", *arguments], cwd=folder, env=env, capture_output=True, check=True)
    return json.loads(run.stdout)["data"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--projects", type=int, default=300)
    count = parser.parse_args().projects
    print("| Projects | Descriptors | Resident memory, MiB |\n|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        root, home = Path(scratch), Path(scratch, "home")
        process = Path(f"/proc/{mnemo(root, home, 'daemon', 'start')['pid']}")
        try:
            for number in range(1, count + 1):
                (folder := root / f"project{number}").mkdir()
                mnemo(folder, home, "memorize", f"Project {number} deploys on Tuesdays")
                for _ in range(2):
                    mnemo(folder, home, "remember", "when do we deploy")
                if number in (10, 50) or number % 100 == 0:
                    memory = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
                    print(f"| {number} | {len(os.listdir(process / 'fd'))} | {memory >> 20} |", flush=True)
        finally:
            mnemo(root, home, "daemon", "stop")


if __name__ == "__main__":
    main()
