# Sourced by the other scripts: installs this checkout into .venv with the extras in $1, and puts it on the PATH.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
[ -x "$root/.venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$root/.venv"
export PATH="$root/.venv/bin:$PATH" ORT_DISABLE_TELEMETRY=1
# An old pip writes a launcher that imports `re`, which slows every command.
pip install --quiet --disable-pip-version-check --upgrade pip
pip install --quiet --disable-pip-version-check "$root$1"
