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

static: mote-static

# glibc warns that name look-ups need shared objects; config_load() sees to it that they don't.
mote-static: $(SOURCES) $(HEADERS) build/roots.inc
	$(COMPILE) -DMOTE_STATIC -static -s -Wl,--gc-sections -o $@ $(SOURCES) $(LIBS) $(LDLIBS) \
		2>build/static.log || { cat build/static.log >&2; exit 1; }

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

build/faults.so: tests/faults.c | build
	$(CC) $(BASE_FLAGS) -shared -fPIC -o $@ $< -ldl

test-programs: mote build/mote-checked build/mote-core-checked build/probe build/faults.so

test:
	./test.sh

demo: mote
	@$(PYTHON) tests/demo.py

FUZZ_SECONDS ?= 300
FUZZERS = fuzz-json fuzz-http fuzz-stream fuzz-frontmatter fuzz-shell

build/fuzz: tests/fuzz.c tests/parsers.h $(LIBRARY) $(HEADERS) | build
	clang $(BASE_FLAGS) $(SANITIZE) -fsanitize=fuzzer -o $@ tests/fuzz.c $(LIBRARY) $(LIBS)

fuzz: $(FUZZERS)

$(FUZZERS): fuzz-%: build/fuzz
	mkdir -p build/corpus/$*
	FUZZ_TARGET=$* build/fuzz -max_total_time=$(FUZZ_SECONDS) -timeout=10 -dict=tests/fuzz.dict \
		-artifact_prefix=build/$*- -verbosity=0 -print_funcs=0 -print_final_stats=1 build/corpus/$*

build/measure: bench/measure.c | build
	$(COMPILE) -static -o $@ $<

bench: mote-static build/measure
	$(PYTHON) bench/run.py

clean:
	rm -rf build mote mote-core mote-static mote-*.tar.gz

.PHONY: core static install dist test-programs test demo fuzz $(FUZZERS) bench clean
