#!/usr/bin/env bash
# musl-openssl.sh [SOURCE]: builds the OpenSSL of mote-small into build/openssl-musl.
# SOURCE is a directory with OpenSSL 3's source, and is only read. Without it, Debian's is fetched.
set -euo pipefail
source=${1:+$(realpath -e -- "$1")}
cd -- "$(dirname -- "$0")/.."
prefix=$PWD/build/openssl-musl

# What remains is a client of TLS 1.2 and 1.3: ECDHE, RSA, ECDSA, EdDSA, AES and ChaCha20.
machinery=(shared pic module dso engine legacy async threads secure-memory autoload-config
  ui-console filenames deprecated tests makedepend)
algorithms=(aria bf blake2 camellia cast cmac des dh dsa ec2m gost idea md4 mdc2 ocb rc2 rc4 rmd160
  scrypt seed siphash siv sm2 sm3 sm4 whirlpool)
protocols=(cmp cms comp ct dgram dtls multiblock nextprotoneg ocsp psk rfc3779 srp srtp ssl-trace
  tls1 tls1-method tls1_1 tls1_1-method ts)
left_out=("${machinery[@]}" "${algorithms[@]}" "${protocols[@]}")
flags=(-Os -fno-pie -ffunction-sections -fdata-sections -fno-asynchronous-unwind-tables)

# apt gets a list of sources of its own, so that the machine's stays as it is.
fetch_source() {
  local sources=/etc/apt/sources.list.d/debian.sources url checksum
  if [[ ! -f $sources ]]; then
    echo "Name a directory with OpenSSL 3's source: make small OPENSSL_SOURCE=DIRECTORY" >&2
    exit 1
  fi

  mkdir -p lists/partial
  sed 's/^Types: deb$/Types: deb-src/' "$sources" >debian.sources
  local apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$PWD"
    -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o APT::Sandbox::User=root)
  "${apt[@]}" update
  read -r url _ _ checksum < <("${apt[@]}" source --print-uris openssl | grep "orig.tar.gz'")
  /usr/lib/apt/apt-helper -o APT::Sandbox::User=root download-file "${url//\'/}" source.tar.gz "$checksum"
  tar xzf source.tar.gz --strip-components=1
}

copy_source() {
  if [[ ! -f $source/Configure || ! -f $source/VERSION.dat ]]; then
    echo "$source does not hold OpenSSL 3's source." >&2
    exit 1
  fi
  cp -RLp "$source/." .
  chmod -R u+w .
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
if [[ $source ]]; then copy_source; else fetch_source; fi

# The fastest code for the P-256 curve brings 150 KB of tables, and Configure has no switch for it
# alone. Without this definition, P-256 uses the general code, as P-384 does.
sed -i 's/=ECP_NISTZ256_ASM/=/' crypto/ec/build.info

# What the caller set for mote's build must not reach OpenSSL's.
unset MAKEFLAGS MFLAGS CFLAGS CPPFLAGS LDFLAGS LDLIBS
export SOURCE_DATE_EPOCH=0 # OpenSSL would record when it was built.
echo "Building OpenSSL, which takes a few minutes."
CC=${MUSL_CC:-musl-gcc} perl Configure --prefix=/ --libdir=lib --openssldir=/etc/ssl \
  "${flags[@]}" "${left_out[@]/#/no-}" >/dev/null
make -s clean >/dev/null # The directory may have been built in before.
make -s -j"$(nproc)" build_libs
make -s install_dev DESTDIR="$work/staged" >/dev/null

mkdir -p "${prefix%/*}"
rm -rf "$prefix"
mv staged "$prefix"
