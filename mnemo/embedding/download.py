"""A program that downloads a model's files into the Hugging Face cache, and reports in JSON lines.

It is a process of its own because huggingface_hub reads its settings from the environment once, at import,
and writes to the terminal. Here it gets each caller's environment, and its memory is given back.
"""

import json
import sys
from pathlib import Path
from typing import Any

ANSWER_SECONDS = 5
NOTABLE_BYTES = 1_000_000


def _report(**event: object) -> None:
    sys.stdout.write(json.dumps(event) + "\n")
    sys.stdout.flush()


def _download(name: str, commit: str, cache: str, root: str, wanted: list[list[str]]) -> None:
    from huggingface_hub import hf_hub_download, model_info
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "disable": True})  # type: ignore[no-untyped-call]
            self.update(0)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            if self.total and self.total > NOTABLE_BYTES:
                _report(done=int(min(self.n, self.total)), total=int(self.total))

    # Asked first, and once: with no network, a download would retry for a long time before giving up.
    info = model_info(name, revision=commit or None, timeout=ANSWER_SECONDS)
    files = [file.rfilename for file in info.siblings or ()]
    chosen = [found for names in wanted if (found := next((n for n in names if n in files), None))]
    # Large weights are split into files named after the one that lists them. They go first, so that an
    # interrupted download never looks whole.
    parts = [file for file in files if any(_part_of(file, head) for head in chosen)]
    for file in parts + chosen:
        hf_hub_download(name, file, revision=info.sha, cache_dir=cache, tqdm_class=Bar)
    for absent in {file for names in wanted for file in names}.difference(files):
        _write(Path(root, ".no_exist", str(info.sha), absent), "")
    if not commit:
        _write(Path(root, "refs", "main"), str(info.sha))


def _part_of(file: str, head: str) -> bool:
    if head == "model.safetensors.index.json":
        return file.startswith("model-") and file.endswith(".safetensors")
    return file.startswith((f"{head}_data", f"{head}.data"))


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


if __name__ == "__main__":
    try:
        _download(*json.loads(sys.argv[1]))
    except Exception as error:
        kind = type(error).__name__
        _report(
            error=f"{kind}: {str(error).strip().partition(chr(10))[0].rstrip('.')}", timeout="Timeout" in kind
        )
        sys.exit(1)
