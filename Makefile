PREFIX ?= /usr/local
CFLAGS ?= -O2
PYTHON ?= python3

VERSION = $(shell sed -n 's/.*MOTE_VERSION "\(.*\)"/\1/p' base/base.h)
BASE_FLAGS = -std=c11 -D_GNU_SOURCE -Wall -Wextra -I.
USER_FLAGS = $(CPPFLAGS) $(CFLAGS)
LIBS = -lssl -lcrypto

# ---- What is built ----

ALL_EXTRAS := $(notdir $(patsubst %/,%,$(sort $(dir $(wildcard extras/*/*.c)))))
EXTRAS = $(ALL_EXTRAS)
comma = ,
NAMED := $(subst $(comma), ,$(EXTRAS))
ifneq ($(filter-out $(ALL_EXTRAS),$(NAMED)),)
$(error There is no extra $(filter-out $(ALL_EXTRAS),$(NAMED)). Choose from: $(ALL_EXTRAS))
endif

# An extra needs those whose headers its own header includes.
needs = $(shell sed -n 's|^.include "extras/\([a-z]*\)/.*|\1|p' $(wildcard extras/$1/*.h) /dev/null)
with_needs = $(foreach extra,$1,$(extra) $(call with_needs,$(call needs,$(extra))))
CHOSEN := $(sort $(call with_needs,$(NAMED)))

CORE := $(sort $(wildcard *.c base/*.c cli/*.c guard/*.c model/*.c))
SOURCES := $(CORE) $(sort $(wildcard extras/*.c $(CHOSEN:%=extras/%/*.c)))
LIBRARY = $(filter-out cli/main.c,$(SOURCES))
HEADERS := $(wildcard *.h base/*.h cli/*.h guard/*.h model/*.h)

# Each kind of build has its objects in a directory of its own: $(call objects,KIND,SOURCES).
objects = $(patsubst %.c,build/$1/%.o,$2)

# A step prints one short line. With V=1 it prints its whole command, and with -s nothing.
IS_SILENT := $(findstring s,$(firstword -$(MAKEFLAGS)))
SHOW = $(if $(filter 1,$(V))$(IS_SILENT),,@echo "  $1";)

# Files are written under another name first, so that several runs of make can work at once.
INTO_PLACE = -o $@.$$$$ && mv -f $@.$$$$ $@

mote: $(call objects,plain,$(SOURCES))
	$(call SHOW,link $@)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) $(LDLIBS) $(INTO_PLACE)

core: mote-core

mote-core: $(call objects,plain,$(CORE))
	$(call SHOW,link $@)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) $(LDLIBS) $(INTO_PLACE)

# This file is named after the choice of extras, so it is new whenever the choice is.
CHOICE := build/with$(shell echo " $(CHOSEN)" | tr ' ' -)

$(CHOICE): | build
	@rm -f $(filter-out $@,$(wildcard build/with-*))
	@touch $@

# $(call compile_rules,KIND,COMMAND)
define compile_rules
build/$1/%.o: %.c $$(HEADERS)
	$$(if $$(wildcard $$(@D)),,@mkdir -p $$(@D))
	$$(call SHOW,cc $$<)$2 $$(BASE_FLAGS) $$(CHOSEN:%=-DWITH_%) -c $$< $$(INTO_PLACE)
$$(call objects,$1,$$(filter extras/%,$$(SOURCES))): $$(wildcard extras/*.h extras/*/*.h)
build/$1/extras/extras.o: $$(CHOICE)
endef

$(eval $(call compile_rules,plain,$$(CC) $$(USER_FLAGS)))

# ---- A quick build, which your_program.sh makes for a first run ----

# Only the files with the hottest loops are optimised. The others share a precompiled base.h, since
# the system's headers take longer to compile than most of mote's files.
HOT = %/json.o %/text.o %/automaton.o %/rank.o %/words.o
QUICK = $(CC) $(USER_FLAGS) -w -fno-asynchronous-unwind-tables
QUICK_OBJECTS = $(call objects,quick,$(SOURCES))
$(eval $(call compile_rules,quick,$$(QUICK) $$(if $$(filter $$(HOT),$$@),-O1,-O0 -include build/quick/base.h)))

build/quick/mote: $(QUICK_OBJECTS)
	$(call SHOW,link $@)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) $(LDLIBS) $(INTO_PLACE)

# The header is precompiled anew each time, because only the compiler that made it can read it. A
# compiler that can't use it reads the empty file beside it, and then base.h as usual.
$(QUICK_OBJECTS): | build/quick/base.h.gch
build/quick/base.h.gch:
	@mkdir -p $(@D)
	@touch build/quick/base.h
	$(call SHOW,cc base/base.h)$(QUICK) -O0 $(BASE_FLAGS) -x c-header base/base.h $(INTO_PLACE)

# ---- Lessons ----

lessons: $(foreach n,1 2 3 4 5,build/lesson-$n)

.SECONDEXPANSION:
build/lesson-%: $$(wildcard lessons/$$*-*.c) $(call objects,plain,json.c http.c $(wildcard base/*.c))
	$(call SHOW,link $@)$(CC) $(BASE_FLAGS) $(USER_FLAGS) $(LDFLAGS) $^ $(LIBS) $(LDLIBS) $(INTO_PLACE)

# ---- One static file ----

CA_BUNDLE ?= $(firstword $(wildcard /etc/ssl/certs/ca-certificates.crt \
	/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem))

ARM_CC ?= aarch64-linux-gnu-gcc
# Merged with OpenSSL's, mote's strings would be strewn over many more pages, each a fault at start.
STATIC_CODE = -DMOTE_STATIC -fno-merge-constants
STATIC_FLAGS = $(USER_FLAGS) $(STATIC_CODE)
STATIC_LINK = $(CFLAGS) $(LDFLAGS) -static -s -Wl,--gc-sections

# For the same reason, the parts of the C library that mote calls are linked first, and together.
STATIC_LIBS = -lc $(LIBS) $(LDLIBS)

static: mote-static
static-arm64: mote-static-arm64

# glibc warns that name look-ups need shared objects; use_built_in_lookups() sees to that.
QUIETLY = 2>build/$(@F).log || { cat build/$(@F).log >&2; exit 1; }

$(eval $(call compile_rules,static,$$(CC) $$(STATIC_FLAGS)))
$(eval $(call compile_rules,arm64,$$(ARM_CC) $$(STATIC_FLAGS)))
build/static/http.o build/arm64/http.o build/small/http.o: build/roots.inc

mote-static: $(call objects,static,$(SOURCES))
	$(call SHOW,link $@)$(CC) $(STATIC_LINK) -o $@ $^ $(STATIC_LIBS) $(QUIETLY)

mote-static-arm64: $(call objects,arm64,$(SOURCES))
	$(call SHOW,link $@)$(ARM_CC) $(STATIC_LINK) -o $@ $^ $(STATIC_LIBS) $(QUIETLY)

# The roots are embedded as DER, one after another, which takes a quarter less space than PEM.
build/roots.der: $(CA_BUNDLE) | build
	@grep -qs 'BEGIN CERTIFICATE' "$(CA_BUNDLE)" || \
		{ echo "Install ca-certificates, or name a PEM file of roots in CA_BUNDLE." >&2; exit 1; }
	$(call SHOW,make $@)sed -n '/-BEGIN CERTIFICATE/,/-END CERTIFICATE/p' "$(CA_BUNDLE)" | grep -v -e ----- | \
		tr -d ' \r' | base64 -d >$@

build/roots.inc: build/roots.der
	$(call SHOW,make $@)od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@

build:
	@mkdir -p build

# ---- A smaller one: musl, and an OpenSSL with only what mote uses ----

MUSL_CC ?= musl-gcc
TRIMMED = build/openssl-musl
MUSL = $(MUSL_CC) -I$(TRIMMED)/include -L$(TRIMMED)/lib
# Only OpenSSL is built with -Os. In mote it would save 50 KB, and slow the ranking of skills.
SMALL_FLAGS = -O2 -fno-pie -ffunction-sections -fdata-sections -fno-asynchronous-unwind-tables
SMALL_LINK = $(SMALL_FLAGS) -static -no-pie -s -Wl,--gc-sections

small: mote-small

# OpenSSL is built again if its script changes, or if OPENSSL_SOURCE names another version.
checksum = $(firstword $(shell cksum "$1" 2>/dev/null))
ANY_OPENSSL := $(TRIMMED)/made-$(call checksum,.ci/musl-openssl.sh)
THIS_OPENSSL := $(ANY_OPENSSL)$(if $(OPENSSL_SOURCE),-$(call checksum,$(OPENSSL_SOURCE)/VERSION.dat))

$(THIS_OPENSSL):
	MUSL_CC="$(MUSL_CC)" .ci/musl-openssl.sh "$(OPENSSL_SOURCE)"
	@touch $(ANY_OPENSSL) $@

$(eval $(call compile_rules,small,$$(MUSL) $$(CPPFLAGS) $$(SMALL_FLAGS) $$(STATIC_CODE)))
build/small/http.o: $(THIS_OPENSSL)

mote-small: $(call objects,small,$(SOURCES))
	$(call SHOW,link $@)$(MUSL) $(SMALL_LINK) -o $@ $^ -lc $(LIBS)

# ---- Shipping ----

install: mote
	install -d "$(DESTDIR)$(PREFIX)/bin" "$(DESTDIR)$(PREFIX)/share/man/man1"
	install -m 755 mote "$(DESTDIR)$(PREFIX)/bin/mote"
	install -m 644 docs/mote.1 "$(DESTDIR)$(PREFIX)/share/man/man1/mote.1"

dist:
	git archive --prefix=mote-$(VERSION)/ -o mote-$(VERSION).tar.gz HEAD

RELEASED = mote-small mote-static mote-static-arm64
release: $(RELEASED) dist
	sha256sum $(RELEASED) mote-$(VERSION).tar.gz >SHA256SUMS

# ---- Trying and testing ----

SANITIZE = -g -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
$(eval $(call compile_rules,checked,$$(CC) $$(SANITIZE)))
CHECKED = $(call objects,checked,$(LIBRARY))
PROBE = tests/support/probe.c tests/support/parsers.h

build/mote-checked: $(call objects,checked,$(SOURCES))
	$(call SHOW,link $@)$(CC) $(SANITIZE) $^ $(LIBS) $(INTO_PLACE)

build/mote-core-checked: $(call objects,checked,$(CORE))
	$(call SHOW,link $@)$(CC) $(SANITIZE) $^ $(LIBS) $(INTO_PLACE)

build/probe: $(PROBE) $(CHECKED)
	$(call SHOW,link $@)$(CC) $(BASE_FLAGS) $(SANITIZE) $< $(CHECKED) $(LIBS) $(INTO_PLACE)

build/editor-probe: tests/support/editor_probe.c $(CHECKED)
	$(call SHOW,link $@)$(CC) $(BASE_FLAGS) $(SANITIZE) $^ $(LIBS) $(INTO_PLACE)

build/decisions: tests/support/decisions.c $(CHECKED)
	$(call SHOW,link $@)$(CC) $(BASE_FLAGS) $(SANITIZE) $^ $(LIBS) $(INTO_PLACE)

build/faults.so: tests/support/faults.c | build
	$(call SHOW,link $@)$(CC) $(BASE_FLAGS) -shared -fPIC $< -ldl $(INTO_PLACE)

test-programs: mote build/mote-checked build/mote-core-checked
test-programs: build/probe build/editor-probe build/decisions build/faults.so

# These let the tests run on another C library and on another processor; see docs/development.md.
build/probe-musl: $(PROBE) $(call objects,small,$(LIBRARY))
	$(call SHOW,link $@)$(MUSL) $(BASE_FLAGS) $(SMALL_LINK) -o $@ $(filter-out %.h,$^) $(LIBS)

build/probe-arm64: $(PROBE) $(call objects,arm64,$(LIBRARY))
	$(call SHOW,link $@)$(ARM_CC) $(BASE_FLAGS) $(STATIC_LINK) -o $@ $(filter-out %.h,$^) $(LIBS) $(QUIETLY)

test-musl: test-programs mote-small build/probe-musl
	MOTE_TARGET=musl $(PYTHON) tests/run.py

test-arm64: mote mote-static-arm64 build/probe-arm64
	MOTE_TARGET=arm64 $(PYTHON) tests/run.py test_parsers test_tools MainJob

test:
	./test.sh

demo: mote
	@$(PYTHON) tests/support/demo.py

# ---- Auditing ----

size:
	@$(PYTHON) tests/audit/size.py

# Besides mote, the tests run these programs, which are linked with the same objects.
TEST_MAINS = tests/support/probe.c tests/support/decisions.c
$(foreach kind,plain checked covered,build/$(kind)/tests/support/probe.o): tests/support/parsers.h

mutants: test-programs $(foreach kind,plain checked,$(call objects,$(kind),$(TEST_MAINS)))
	LIBRARY="$(LIBRARY)" $(PYTHON) tests/audit/mutants.py $(MUTANTS) $(MINUTES:%=--minutes=%)

# All processes count in one mapped file, so a forked, confined or killed one counts too.
PROFILE = -fprofile-instr-generate=$(CURDIR)/build/covered/counts/%m%c.profraw
COVER = $(PROFILE) -fcoverage-mapping -fprofile-update=atomic -mllvm -runtime-counter-relocation
$(eval $(call compile_rules,covered,clang $$(COVER)))

build/covered/mote: build/covered/cli/main.o
build/covered/probe: build/covered/tests/support/probe.o
build/covered/decisions: build/covered/tests/support/decisions.o
COVERED = build/covered/mote build/covered/probe build/covered/decisions
$(COVERED): $(call objects,covered,$(LIBRARY))
	$(call SHOW,link $@)clang $(PROFILE) $^ $(LIBS) $(INTO_PLACE)

coverage: test-programs $(COVERED)
	$(PYTHON) tests/audit/branches.py $(if $(filter 1,$(V)),-v)

# ---- Fuzzing and measuring ----

FUZZ_SECONDS ?= 300
FUZZERS = fuzz-json fuzz-http fuzz-stream fuzz-messages fuzz-responses fuzz-frontmatter fuzz-shell \
	fuzz-gate

$(eval $(call compile_rules,fuzzed,clang $$(SANITIZE) -fsanitize=fuzzer-no-link))

build/fuzz: tests/support/fuzz.c tests/support/parsers.h $(call objects,fuzzed,$(LIBRARY))
	$(call SHOW,link $@)clang $(BASE_FLAGS) $(SANITIZE) -fsanitize=fuzzer -o $@ $(filter-out %.h,$^) $(LIBS)

fuzz: $(FUZZERS)

$(FUZZERS): fuzz-%: build/fuzz
	mkdir -p build/corpus/$*
	FUZZ_TARGET=$* build/fuzz -max_total_time=$(FUZZ_SECONDS) -timeout=10 -dict=tests/support/fuzz.dict \
		-artifact_prefix=build/$*- -verbosity=0 -print_funcs=0 -print_final_stats=1 build/corpus/$*

build/measure build/floor: build/%: bench/%.c | build
	$(call SHOW,link $@)$(CC) $(BASE_FLAGS) $(USER_FLAGS) $(LDFLAGS) -static -o $@ $<

build/tls-floor: bench/floor.c | build
	$(call SHOW,link $@)$(CC) $(BASE_FLAGS) $(CPPFLAGS) -DWITH_TLS $(STATIC_LINK) -o $@ $< $(STATIC_LIBS) $(QUIETLY)

# A file that the linker has just written starts more slowly than the copy that a user would run.
bench: mote-static mote-small build/floor build/tls-floor | build/measure
	mkdir -p build/copies
	cp $^ build/copies
	$(PYTHON) bench/run.py $(PARTS) $(RUNS:%=--runs=%)

clean:
	rm -rf build mote mote-core mote-small mote-static mote-static-arm64 mote-*.tar.gz SHA256SUMS

.DELETE_ON_ERROR:
.PHONY: build/quick/base.h.gch
.PHONY: core lessons static static-arm64 small install dist release clean
.PHONY: test-programs test test-musl test-arm64 demo size mutants coverage fuzz $(FUZZERS) bench
