"""Schemathesis against the OpenAPI document, on both backends."""

import os
import subprocess
import sys

import pytest

from mnemo.web.api import ROUTES

EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES", "5")
# The schema cannot say that a text must not be blank, or a date real, so data that fits it may still be refused.
UNMET = "positive_data_acceptance"


def test_generated_requests_get_the_documented_replies(backend, no_model, serve, memory, tmp_path):
    pytest.importorskip("schemathesis")
    memory.memorize("Deploys go out on Tuesdays", refs=["README.md"]), memory.note("A lead")
    api = serve()
    token = memory.create_token("ana").token if backend == "postgres" else api.token
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json", "--seed", "1"]
    command += ["-H", f"Authorization: Bearer {token}", "--checks", "all", "--exclude-checks", UNMET]
    command += ["--max-examples", EXAMPLES, "--phases", os.environ.get("SCHEMATHESIS_PHASES", "fuzzing")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    print(done.stdout[-6000:])
    assert done.returncode == 0, done.stderr
    assert f"Tested: {len(ROUTES) + 1}" in done.stdout
