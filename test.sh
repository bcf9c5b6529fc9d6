#!/bin/sh
# Runs every test, or those whose names hold one of the given words, under ASan and UBSan.
# With --live, it runs the tests against llama.cpp and LiteLLM instead, and fetches what they need.
set -eu
cd -- "$(dirname -- "$0")"
make -s -j4 test-programs
if [ "${1:-}" = --live ]; then
  make -s mote-core
  if [ ! -x build/litellm/bin/litellm ]; then
    python3 -m venv build/litellm
    build/litellm/bin/pip install -q 'litellm[proxy]'
  fi
  LOCAL_CONTEXT=4096 exec examples/local-model.sh python3 tests/run.py "$@"
fi
make -s -j4 static || echo "test.sh: no static build, so its tests are skipped" >&2
exec python3 tests/run.py "$@"
