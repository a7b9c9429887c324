"""Real git repositories."""

import subprocess

_SETTINGS = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "maintenance.auto=false")


def git(folder, *arguments):
    command = ["git", *_SETTINGS, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def commit(folder, files=None, message="Change"):
    write(folder, files or {})
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", message)


def make_repo(folder, files=None):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q", "-b", "main")
    commit(folder, files, f"Start {folder}")
    return folder
