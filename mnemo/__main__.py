"""The `mnemo` command."""

import os
import sys

HOOK_SECONDS = 4.0


def main() -> int:
    from pathlib import Path

    argv = sys.argv[1:]
    if len(argv) == 2 and argv[0] == "hook" and not argv[1].startswith("-"):
        import threading

        threading.Timer(HOOK_SECONDS, os._exit, [0]).start()
        try:
            from mnemo import hooks

            sys.stdout.buffer.write(
                hooks.run(argv[1], sys.stdin.buffer.read(), os.environ, Path.cwd()).encode()
            )
            sys.stdout.flush()
        finally:
            os._exit(0)

    from mnemo.cli.app import run
    from mnemo.cli.invocation import Invocation

    return run(argv, Invocation(Path.cwd(), os.environ, sys.stdin, sys.stdout, sys.stderr))


if __name__ == "__main__":
    sys.exit(main())
