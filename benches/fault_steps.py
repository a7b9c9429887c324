"""Kill the process, or fail the write, at each durable step of every writing command.

python -m benches.fault_steps [COMMAND ...] [--sample N] [--seed N]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from support.fault_steps import COMMANDS, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", metavar="COMMAND", help=", ".join(COMMANDS))
    parser.add_argument("--sample", type=int, help="Trials for each command. By default, all.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(
        "| Command | Steps | Killed | Refused | Acknowledged | Invariants broken |\n|---|--:|--:|--:|--:|--:|"
    )
    broken = []
    for command in options.commands or COMMANDS:
        with tempfile.TemporaryDirectory() as folder:
            tally = run(command, Path(folder), options.sample, options.seed)
        ends = [tally.outcomes[outcome] for outcome in ("killed", "refused", "acknowledged")]
        print("|", " | ".join(map(str, [command, tally.steps, *ends, len(tally.broken)])), "|", flush=True)
        broken += tally.broken
        print(*tally.broken, sep="\n", end="\n" * bool(tally.broken), file=sys.stderr)
    sys.exit(bool(broken))


if __name__ == "__main__":
    main()
