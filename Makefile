PREFIX ?= /usr/local
CFLAGS ?= -O2
PYTHON ?= python3

VERSION = $(shell sed -n 's/.*MOTE_VERSION "\(.*\)"/\1/p' mote.h)
CORE = $(sort $(wildcard *.c))
SOURCES = $(CORE) $(sort $(wildcard extras/*.c))
HEADERS = mote.h $(wildcard extras/*.h)
LIBRARY = $(filter-out main.c,$(SOURCES))
BASE_FLAGS = -std=c11 -D_GNU_SOURCE -Wall -Wextra -I.
LIBS = -lssl -lcrypto
COMPILE = $(CC) $(BASE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS)

# The rename lets several runs of your_program.sh build at once.
mote: $(SOURCES) $(HEADERS)
	$(COMPILE) -o $@.$$$$ $(SOURCES) $(LIBS) $(LDLIBS) && mv -f $@.$$$$ $@

core: mote-core

mote-core: $(CORE) mote.h
	$(COMPILE) -o $@ $(CORE) $(LIBS) $(LDLIBS)

# ---- One static file ----

CA_BUNDLE ?= $(firstword $(wildcard /etc/ssl/certs/ca-certificates.crt \
	/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem))

ARM_CC ?= aarch64-linux-gnu-gcc
# Merged with OpenSSL's, mote's strings would be strewn over many more pages, each a fault at start.
STATIC_FLAGS = $(BASE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -DMOTE_STATIC -static -s \
	-fno-merge-constants -Wl,--gc-sections

# For the same reason, the parts of the C library that mote calls are linked first, and together.
STATIC_LIBS = -lc $(LIBS) $(LDLIBS)

static: mote-static
static-arm64: mote-static-arm64

# glibc warns that name look-ups need shared objects; use_built_in_lookups() sees to that.
QUIETLY = 2>build/$(@F).log || { cat build/$(@F).log >&2; exit 1; }

mote-static: $(SOURCES) $(HEADERS) build/roots.inc
	$(CC) $(STATIC_FLAGS) -o $@ $(SOURCES) $(STATIC_LIBS) $(QUIETLY)

mote-static-arm64: $(SOURCES) $(HEADERS) build/roots.inc
	$(ARM_CC) $(STATIC_FLAGS) -o $@ $(SOURCES) $(STATIC_LIBS) $(QUIETLY)

build/roots.inc: $(CA_BUNDLE) | build
	@test -n "$(CA_BUNDLE)" || { echo "Install ca-certificates, or set CA_BUNDLE." >&2; exit 1; }
	sed -n '/-BEGIN CERT/,/-END CERT/p' "$(CA_BUNDLE)" | od -An -v -tu1 | sed 's/[0-9][0-9]*/&,/g' >$@

build:
	mkdir -p build

# ---- Shipping ----

install: mote
	install -d "$(DESTDIR)$(PREFIX)/bin" "$(DESTDIR)$(PREFIX)/share/man/man1"
	install -m 755 mote "$(DESTDIR)$(PREFIX)/bin/mote"
	install -m 644 docs/mote.1 "$(DESTDIR)$(PREFIX)/share/man/man1/mote.1"

dist:
	git archive --prefix=mote-$(VERSION)/ -o mote-$(VERSION).tar.gz HEAD

release: mote-static mote-static-arm64 dist
	sha256sum mote-static mote-static-arm64 mote-$(VERSION).tar.gz >SHA256SUMS

# ---- Trying and testing ----

SANITIZE = -g -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
CHECKED = $(LIBRARY:%.c=build/%.o)

build/%.o: %.c $(HEADERS) | build
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(SANITIZE) -c -o $@ $<

build/mote-checked: $(CHECKED) build/main.o
	$(CC) $(SANITIZE) -o $@ $^ $(LIBS)

build/mote-core-checked: $(CORE:%.c=build/%.o)
	$(CC) $(SANITIZE) -o $@ $^ $(LIBS)

build/probe: tests/probe.c tests/parsers.h $(CHECKED)
	$(CC) $(BASE_FLAGS) $(SANITIZE) -o $@ $< $(CHECKED) $(LIBS)

build/editor-probe: tests/editor_probe.c $(CHECKED)
	$(CC) $(BASE_FLAGS) $(SANITIZE) -o $@ $< $(CHECKED) $(LIBS)

build/faults.so: tests/faults.c | build
	$(CC) $(BASE_FLAGS) -shared -fPIC -o $@ $< -ldl

test-programs: mote build/mote-checked build/mote-core-checked
test-programs: build/probe build/editor-probe build/faults.so

# These let the tests run on another C library and on another processor; see docs/development.md.
MUSL = musl-gcc -Ibuild/openssl-musl/include -Lbuild/openssl-musl/lib

build/mote-musl: $(SOURCES) $(HEADERS) build/roots.inc
	$(MUSL) $(STATIC_FLAGS) -Werror -o $@ $(SOURCES) $(LIBS)

build/probe-musl: tests/probe.c tests/parsers.h $(LIBRARY) $(HEADERS) build/roots.inc
	$(MUSL) $(STATIC_FLAGS) -o $@ $< $(LIBRARY) $(LIBS)

build/probe-arm64: tests/probe.c tests/parsers.h $(LIBRARY) $(HEADERS) build/roots.inc
	$(ARM_CC) $(STATIC_FLAGS) -o $@ $< $(LIBRARY) $(LIBS) $(QUIETLY)

test-musl: test-programs build/mote-musl build/probe-musl
	MOTE_TARGET=musl $(PYTHON) tests/run.py

test-arm64: mote mote-static-arm64 build/probe-arm64
	MOTE_TARGET=arm64 $(PYTHON) tests/run.py test_parsers test_tools MainJob

test:
	./test.sh

demo: mote
	@$(PYTHON) tests/demo.py

FUZZ_SECONDS ?= 300
FUZZERS = fuzz-json fuzz-http fuzz-stream fuzz-messages fuzz-responses fuzz-frontmatter fuzz-shell

build/fuzz: tests/fuzz.c tests/parsers.h $(LIBRARY) $(HEADERS) | build
	clang $(BASE_FLAGS) $(SANITIZE) -fsanitize=fuzzer -o $@ tests/fuzz.c $(LIBRARY) $(LIBS)

fuzz: $(FUZZERS)

$(FUZZERS): fuzz-%: build/fuzz
	mkdir -p build/corpus/$*
	FUZZ_TARGET=$* build/fuzz -max_total_time=$(FUZZ_SECONDS) -timeout=10 -dict=tests/fuzz.dict \
		-artifact_prefix=build/$*- -verbosity=0 -print_funcs=0 -print_final_stats=1 build/corpus/$*

build/measure build/floor: build/%: bench/%.c | build
	$(COMPILE) -static -o $@ $<

# A file that the linker has just written starts more slowly than the copy that a user would run.
bench: mote-static build/measure build/floor
	cp mote-static build/mote-copy
	cp build/floor build/floor-copy
	$(PYTHON) bench/run.py

clean:
	rm -rf build mote mote-core mote-static mote-static-arm64 mote-*.tar.gz SHA256SUMS

.PHONY: core static static-arm64 install dist release clean
.PHONY: test-programs test test-musl test-arm64 demo fuzz $(FUZZERS) bench
