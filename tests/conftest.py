"""Every test gets a scratch home, a scratch user folder and a scratch repository."""

import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.database import Postgres, Unavailable
from support.word_vectors import WordVectors
from tests.helpers import Cli, make_repo
from tests.launcher import Launcher

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# The user folder is replaced in each test; the downloaded models are not.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
# Or else each process that imports numpy starts a thread for each core, and each of those spins for a while.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The test process holds many modules, which the collector would otherwise walk again and again.
gc.set_threshold(50_000)
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--no-fork", action="store_true", help="start the installed command for every call of `cli`"
    )


@pytest.fixture(scope="session", autouse=True)
def launcher(request, tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if hasattr(request.config, "workerinput") else own
    fork = not request.config.getoption("--no-fork")
    Cli.launcher = Launcher(shared / "seen", tmp_path_factory.mktemp("launcher"), fork=fork)
    yield
    Cli.launcher.close()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("MNEMO_", "CLAUDE", "CODEX_", "GEMINI_", "COPILOT_", "XDG_", "GIT_")):
            monkeypatch.delenv(name)
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("MNEMO_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MNEMO_DAEMON", "0")
    monkeypatch.setenv("MNEMO_AGENTS_LEARN", "false")
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    return tmp_path / "home"


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "shop", {"README.md": "# Shop\n"})


@pytest.fixture
def no_model(monkeypatch):
    monkeypatch.setenv("MNEMO_EMBEDDING_PROVIDER", "none")


@pytest.fixture
def started(monkeypatch):
    """The background commands that this process asked for, which do not run."""
    asked = []
    monkeypatch.setattr("mnemo.background.start", lambda _ws, *arguments: asked.append(arguments))
    return asked


@pytest.fixture
def word_vectors(monkeypatch):
    """Vectors without the cost of a model, in this process only."""
    monkeypatch.setattr("mnemo.workspace.open_embedder", lambda *_: WordVectors())


@pytest.fixture
def memory(home, repo):
    from mnemo import Mnemo

    with Mnemo(home=home, project=repo) as memory:
        yield memory


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    try:
        server = Postgres()
    except Unavailable as why:
        pytest.skip(str(why))
    yield server
    server.destroy()


@pytest.fixture
def on_postgres(postgres, home, monkeypatch):
    """Switches the test to the PostgreSQL backend, with a database of its own, and gives its URL."""
    url = postgres.create_database()
    monkeypatch.setenv("MNEMO_STORAGE_BACKEND", "postgres")
    monkeypatch.setenv("MNEMO_DATABASE_URL", url)
    yield url
    postgres.sql(f"DROP DATABASE {url.split('/')[3].split('?')[0]} WITH (FORCE)")


@pytest.fixture(params=["local", "postgres"])
def backend(request):
    """Runs a test once on files and once on PostgreSQL. Ask for it before `memory`."""
    if request.param == "postgres":
        request.getfixturevalue("on_postgres")
    return request.param


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything that a test can need, but for a GPU, so there a skip hides a fault."""
    report = yield
    if report.skipped and os.environ.get("CI") and "needs a GPU" not in str(report.longrepr):
        report.outcome = "failed"
    return report


@pytest.fixture
def cli(repo):
    return Cli(repo)
