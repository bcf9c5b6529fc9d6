#!/bin/sh
# Runs mote in the caller's directory. If ./mote is missing or older than a source file, it makes
# and runs a quick, mostly unoptimised build of its own. Run `make` to get the faster ./mote.
set -eu
root=$(dirname -- "$(readlink -f -- "$0")")
quick=build/quick/mote

lacks() {
  echo "mote: can't build without $1; install $2" >&2
  exit 2
}

build() (
  export PATH # the compiler needs it, even from an empty environment
  unset MAKEFLAGS MAKELEVEL OPENROUTER_API_KEY OPENAI_API_KEY ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN
  compiler=${CC:-cc}
  command -v make >/dev/null || lacks make "the package make"
  command -v "${compiler%% *}" >/dev/null ||
    lacks "a C compiler" "build-essential (Debian, Ubuntu), gcc (Fedora) or build-base (Alpine)"
  # shellcheck disable=SC2086 # these hold several words
  echo '#include <openssl/ssl.h>' | $compiler ${CPPFLAGS:-} ${CFLAGS:-} -E - >/dev/null 2>&1 ||
    lacks "OpenSSL's headers" "libssl-dev (Debian, Ubuntu), openssl-devel (Fedora) or openssl-dev (Alpine)"
  [ ! -t 2 ] || echo "mote: building from source, which takes a few seconds" >&2
  make -s -j"$(getconf _NPROCESSORS_ONLN 2>/dev/null || echo 2)" -C "$root" "$quick" </dev/null >&2
)

sources_newer_than() (
  cd -- "$root"
  find . \( -name build -o -name tests -o -name bench -o -name lessons -o -name examples -o -name '.?*' \) \
    -prune -o -name '*.[ch]' -newer "$1" -print
)

for program in mote "$quick"; do
  if [ -x "$root/$program" ] && [ -z "$(sources_newer_than "$program")" ]; then
    exec "$root/$program" "$@"
  fi
done
build
exec "$root/$quick" "$@"
