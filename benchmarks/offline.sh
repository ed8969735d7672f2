#!/bin/sh
# Vendors this checkout's last commit, then builds and runs llama from a fresh clone with an empty
# home, in a network namespace that has no way out. Arguments go to `vendor`, such as --only=new,old.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
vendor="$scratch/vendor folder"

(cd "$root" && .venv/bin/scons-mlir toolchain vendor "$vendor" model=llama "$@")
du -sh "$vendor"/*/
git clone --quiet "$root" "$scratch/clone"
mkdir "$scratch/home"
python=$("$root/.venv/bin/python" -c 'import sys; print(sys._base_executable)')

cd "$scratch/clone"
unshare --net --map-root-user \
    env -i PATH=/usr/bin:/bin HOME="$scratch/home" PYTHON="$python" PIP_CONFIG_FILE=/dev/null \
    SCONS_MLIR_VENDOR="$vendor" \
    ./sconsw target=cpu model=llama run args='--prompt "What is the capital of France?" --tokens 8'
