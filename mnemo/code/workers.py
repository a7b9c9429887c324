"""Parsing on every core.

The workers are plain child processes that run this module. `multiprocessing` would either fork a process
that has threads, or import the caller's script again, which breaks one that has no `__main__` guard.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue

from mnemo.code.chunks import ParseJob, Parser
from mnemo.embedding.protocol import cores
from mnemo.errors import MnemoError
from mnemo.storage.code.rows import Batch

MAX_WORKERS = 8
"""Past this the one process that writes the index cannot keep up."""


def parse_all(jobs: Sequence[ParseJob], env: Mapping[str, str]) -> Generator[Batch, None, None]:
    """A batch for each job, in order. Close the iterator to stop the workers."""
    count = min(cores(), MAX_WORKERS, len(jobs))
    if count < 2:
        yield from map(Parser(), jobs)
        return
    # `-P` and absolute entries keep a repository's own modules from being imported in place of ours.
    paths = os.pathsep.join(filter(os.path.isabs, sys.path))
    env = {**env, "PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-m", __name__]
    workers = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env)
        for _ in range(count)
    ]
    idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
    for worker in workers:
        idle.put(worker)
    threads = ThreadPoolExecutor(count)
    running: deque[Future[Batch]] = deque()
    try:
        for job in jobs:
            running.append(threads.submit(_ask, idle, job))
            if len(running) > 2 * count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for worker in workers:
            worker.kill()
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            with suppress(OSError), worker:
                pass


def _ask(idle: "SimpleQueue[subprocess.Popen[bytes]]", job: ParseJob) -> Batch:
    worker = idle.get()
    try:
        assert worker.stdin and worker.stdout
        pickle.dump(job, worker.stdin)
        worker.stdin.flush()
        batch: Batch = pickle.load(worker.stdout)
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise MnemoError(
            f"A parser stopped among the files from {job.files[0][0]} to {job.files[-1][0]}.",
            "What was learned is kept. Run `mnemo learn` again; if it recurs, list them in .mnemoignore.",
        ) from error
    finally:
        idle.put(worker)
    return batch


def _serve() -> None:
    """Answer jobs until the parent closes the pipe or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()  # Parsing makes no cycles, and millions of objects that the collector would visit.
    parser = Parser()
    with suppress(EOFError, BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as replies:
        while True:
            pickle.dump(parser(pickle.load(sys.stdin.buffer)), replies)
            replies.flush()


if __name__ == "__main__":
    _serve()
