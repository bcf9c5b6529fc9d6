#!/usr/bin/env bash
# Builds OpenSSL for musl into build/openssl-musl, from the source that Debian distributes.
# Debian has a compiler for musl, but no libraries for it.
set -euo pipefail
cd -- "$(dirname -- "$0")/.."
prefix=$PWD/build/openssl-musl
[[ ! -f $prefix/lib/libssl.a ]] || exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# apt gets a list of sources of its own, so that the machine's stays as it is.
mkdir -p lists/partial
sed 's/^Types: deb$/Types: deb-src/' /etc/apt/sources.list.d/debian.sources >debian.sources
apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$work"
  -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o APT::Sandbox::User=root)
"${apt[@]}" update
read -r url _ _ checksum < <("${apt[@]}" source --print-uris openssl | grep "orig.tar.gz'")
/usr/lib/apt/apt-helper -o APT::Sandbox::User=root download-file "${url//\'/}" source.tar.gz "$checksum"

tar xzf source.tar.gz --strip-components=1
CC=musl-gcc ./Configure linux-x86_64 -O0 --prefix="$prefix" --libdir=lib --openssldir=/etc/ssl \
  no-shared no-module no-tests no-async no-engine no-secure-memory >/dev/null
make -s -j"$(nproc)" build_libs
make -s install_dev >/dev/null
