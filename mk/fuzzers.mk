# make fuzz-parsers SECONDS=600   fuzzes each parser for that much CPU time; FUZZERS=npy picks some
# make test-fuzzers               a short, seeded run of each, which prints a test's line for it
#
# A fuzzer is one file, tests/fuzzers/NAME.c. Its `// folders:` line lists the folders of lib/ that
# it links, and its `// seeds:` lines the files that it starts from.

FUZZER_CC ?= clang-19
FUZZER_SOURCES = $(wildcard tests/fuzzers/*.c)
FUZZERS ?= $(basename $(notdir $(FUZZER_SOURCES)))
SECONDS ?= 600
FUZZER_BUILD = $(BUILD)/fuzzers
# The arena gives each allocation its own block when it sees gcc's macro, which clang lacks.
FUZZER_CFLAGS = $(SANITIZE) -fsanitize=fuzzer-no-link -D__SANITIZE_ADDRESS__
SOURCES += $(FUZZER_SOURCES)

.PHONY: fuzzers fuzz-parsers test-fuzzers

fuzzers:
	@scripts/packages require build fuzz
	@$(MAKE) $(IN_PARALLEL) BUILD=$(FUZZER_BUILD) CC="$(FUZZER_CC)" CFLAGS="$(FUZZER_CFLAGS)" \
		$(FUZZERS:%=$(FUZZER_BUILD)/fuzz-%)

fuzz-parsers: fuzzers
	@tests/fuzzers/run "$(FUZZER_BUILD)" "$(SECONDS)" $(FUZZERS)

test-fuzzers: fuzzers
	@tests/fuzzers/run "$(FUZZER_BUILD)" short $(FUZZERS)

fuzzer_folders = $(shell sed -n 's|^// folders: ||p' tests/fuzzers/$(1).c)

$(BUILD)/fuzz-%: $(BUILD)/tests/fuzzers/%.o $$(call archives,$$(call fuzzer_folders,$$*))
	$(call link,-fsanitize=fuzzer $(KILN_LIBS) $(OWN_LIBS))
