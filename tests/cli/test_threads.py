"""The resident process runs commands on threads, so one caller's arguments must never reach another's."""

import io
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from mnemo.cli.app import run
from mnemo.cli.invocation import Invocation


def test_commands_on_threads_keep_their_own_arguments(repo, no_model):
    def answer(number):
        stdout = io.TextIOWrapper(io.BytesIO())
        run(
            ["show", f"name-{number}"],
            Invocation(repo, dict(os.environ), io.StringIO(), stdout, io.StringIO()),
        )
        return json.loads(stdout.buffer.getvalue() or "{}").get("error", {}).get("message", "")

    answer(0)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(answer, range(3000)))
    finally:
        sys.setswitchinterval(interval)
    assert [number for number, message in enumerate(answers) if f"'name-{number}'" not in message] == []
