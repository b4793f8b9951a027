#!/bin/sh
# numba ignores a cache that it can't write to, and the image may be read-only.
set -eu
mkdir -p "$NUMBA_CACHE_DIR"
cp -R /opt/numba-cache/. "$NUMBA_CACHE_DIR"
exec "$@"
