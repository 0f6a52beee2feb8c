#!/bin/sh
# Runs a command with the kernels that were compiled when the image was built.
set -eu

# Numba ignores a cache that it cannot write to, and the image's root may be read-only.
export NUMBA_CACHE_DIR="${TMPDIR:-/tmp}/kernels"
mkdir -p "$NUMBA_CACHE_DIR"
cp -R "$(dirname "$0")/../kernels/." "$NUMBA_CACHE_DIR"

# A cache is valid for one CPU target, so use a baseline that every recent server supports.
case "$(uname -m)" in
    x86_64) processor=x86-64-v3 ;;
    *) processor=generic ;;
esac
export NUMBA_CPU_NAME="${NUMBA_CPU_NAME:-$processor}" NUMBA_CPU_FEATURES="${NUMBA_CPU_FEATURES:-}"

exec "$@"
