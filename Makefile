# make          builds build/bin/kiln and its commands, and installs nothing
# make demo     installs missing packages, builds, and tunes an example
# make test     installs missing packages, builds, and runs the tests
# make test-sanitized  runs some of them against a build with ASan and UBSan
# make lint     checks layout and warnings; `make format` mends the layout
# make fuzz     compares 20,000 random schedules with the reference
# make test-large  checks a kernel on tensors of over 2^31 elements, in 4.3 GB of memory
# make bench    tunes the suite and races oneDNN, OpenBLAS and MKL, in half an hour
# make bench-search  measures how fast the search converges; BENCH=--help lists the options
#
# Each file in mk/ lists its own targets, such as `make install`.

BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
JOBS ?= $(shell nproc)
CLANG_FORMAT ?= clang-format-19
CLANG_TIDY ?= clang-tidy-19
ifndef LLVM_CONFIG
LLVM_CONFIG := $(shell scripts/find-llvm)
else
export LLVM_CONFIG
endif

TESTS = tests
SANITIZED_TESTS = stream rank dispatcher store language task mutate postproc report page \
	lookup compact import convert steps differential build run extract
SANITIZE = -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

# The folders of lib/. Each may include only those after it, as tests/layout.bats checks.
FOLDERS = page tvm network onnx graph export search cost measure database artifact record codegen \
	runtime sketch lower schedule ir task target workload store base
# Only these tools link LLVM, and the folders that call it.
LLVM_TOOLS = build show export compare assemble
LLVM_FOLDERS = network export artifact codegen runtime
PLAIN_FOLDERS = $(filter-out $(LLVM_FOLDERS),$(FOLDERS))
folders_of = $(if $(filter $(LLVM_TOOLS),$(1)),$(FOLDERS),$(PLAIN_FOLDERS))

KILN_CFLAGS = -std=c11 -D_GNU_SOURCE -Ilib -Wall -Wextra
KILN_LIBS = -ljansson -lxxhash -lm -ldl -pthread
llvm = $(if $(LLVM_CONFIG),$(shell $(LLVM_CONFIG) $(1)))
LLVM_CFLAGS := $(addprefix -isystem ,$(call llvm,--includedir))
LLVM_LIBS = $(call llvm,--ldflags --libs --system-libs) -Wl,-rpath,$(call llvm,--libdir)

LIBEXEC = $(BUILD)/libexec/kiln
sources = $(wildcard lib/$(1)/*.c lib/$(1)/*/*.c)
objects = $(patsubst %.c,$(BUILD)/%.o,$(call sources,$(1)))
archives = $(patsubst %,$(BUILD)/lib/%.a,$(filter-out runtime,$(1)))
SOURCES = $(call sources,*) $(wildcard tools/*.c tests/programs/*.c) $(BENCH_SOURCES)
TOOLS = $(patsubst tools/%.c,$(LIBEXEC)/kiln-%,$(filter-out tools/kiln.c,$(wildcard tools/*.c)))
PIPELINES = $(patsubst pipelines/%,$(LIBEXEC)/kiln-%,$(filter-out %.bash,$(wildcard pipelines/*)))
SHELL_LIBRARIES = $(patsubst pipelines/%,$(LIBEXEC)/%,$(wildcard pipelines/*.bash))
TEST_PROGRAMS = $(patsubst tests/programs/%.c,$(BUILD)/tests/%,$(wildcard tests/programs/*.c))

.PHONY: all commands test-programs demo test test-sanitized test-large fuzz clean
.PHONY: lint lint-layout lint-shell lint-python format
.DELETE_ON_ERROR:
.SECONDEXPANSION:
.SECONDARY:
MAKEFLAGS += --no-print-directory --no-builtin-rules

# Packages are seen to first, and then make starts afresh, so that it finds a new LLVM.
IN_PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

all:
	@scripts/packages require build
	@$(MAKE) $(IN_PARALLEL) commands
	@scripts/packages mention tune

demo:
	@scripts/packages install build tune
	@$(MAKE) $(IN_PARALLEL) commands
	@PATH="$(abspath $(BUILD))/bin:$$PATH" scripts/demo "$(BUILD)/demo"

test:
	@scripts/packages install build tune test
	@$(MAKE) $(IN_PARALLEL) commands test-programs
	@KILN_BUILD="$(abspath $(BUILD))" bats --jobs 2 --no-parallelize-within-files \
		--print-output-on-failure $(TESTS)

test-sanitized:
	@$(MAKE) test BUILD=$(BUILD)/sanitized CFLAGS="$(SANITIZE)" \
		TESTS="$(SANITIZED_TESTS:%=tests/%.bats)"

fuzz:
	@scripts/packages require build tune test
	@$(MAKE) $(IN_PARALLEL) commands test-programs
	KILN_BUILD="$(abspath $(BUILD))" PATH="$(abspath $(BUILD))/bin:$$PATH" tests/fuzz 20000

test-large:
	@scripts/packages require build tune test
	@$(MAKE) $(IN_PARALLEL) commands test-programs
	KILN_BUILD="$(abspath $(BUILD))" tests/large

.PHONY: bench-search
bench-search:
	@scripts/packages require build tune
	@$(MAKE) $(IN_PARALLEL) commands $(BUILD)/bench/bin/time_export
	PATH="$(abspath $(BUILD))/bin:$$PATH" tests/bench/search --folder "$(BUILD)/bench-search" $(BENCH)

clean:
	rm -rf $(addprefix $(BUILD)/,bench/bin bin demo lib libexec lint sanitized share tests tools)

# Building. `make V=1` shows the whole commands.

step = @mkdir -p $(@D)$(if $(V),; set -x;, && echo "  $(1) $@" &&)
link = $(call step,link) $(CC) $(CFLAGS) $(LDFLAGS) $^ $(1) $(LDLIBS) -o $@

commands: $(BUILD)/bin/kiln $(TOOLS) $(PIPELINES) $(SHELL_LIBRARIES)
	@:
test-programs: $(TEST_PROGRAMS)
	@:

$(BUILD)/bin/kiln: $(BUILD)/tools/kiln.o $(call archives,base)
	$(call link)

$(TOOLS): $(LIBEXEC)/kiln-%: $(BUILD)/tools/%.o $$(call archives,$$(call folders_of,$$*))
	$(call link,$(KILN_LIBS) $(OWN_LIBS) $(if $(filter $(LLVM_TOOLS),$*),$(LLVM_LIBS)))

$(TEST_PROGRAMS): $(BUILD)/tests/%: $(BUILD)/tests/programs/%.o $(call archives,$(FOLDERS))
	$(call link,$(TEST_LIBS))
TEST_LIBS = -Wl,--as-needed $(KILN_LIBS) $(LLVM_LIBS)

$(PIPELINES): $(LIBEXEC)/kiln-%: pipelines/%
	$(call step,copy) install -m 755 $< $@

$(SHELL_LIBRARIES): $(LIBEXEC)/%: pipelines/%
	$(call step,copy) install -m 644 $< $@

# It depends on its folder too, so that a deleted source leaves it.
$(BUILD)/lib/%.a: $$(call objects,$$*) $$(wildcard lib/$$*/.)
	$(call step,ar  ) rm -f $@ && $(AR) rcs $@ $(filter %.o,$^)

$(BUILD)/%.o: %.c
	$(call step,cc  ) $(CC) $(KILN_CFLAGS) $(LLVM_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

# Each file has one topic's targets.
include $(wildcard mk/*.mk)

# Linting. Each C file leaves an object behind once it is clean, so only changes are checked again.

C_FILES = $(shell find lib tools tests examples -name '*.[ch]')
SHELL_FILES = $(sort $(shell shfmt -f .ci completion pipelines scripts tests training) $(wildcard tests/*.bats))
PYTHON_FILES = $(wildcard examples/*.py lib/export/*.py tests/bench/*.py training/*.py)
PYTHON_TESTS = $(wildcard tests/onnx/*.py tests/*/*/*.py)
# Debian 12 has no ruff, so it comes from PyPI, into the build folder.
RUFF_VERSION = 0.17.8
OWN_RUFF = $(BUILD)/lint/ruff-$(RUFF_VERSION)/bin/ruff
RUFF ?= $(OWN_RUFF)

lint:
	@scripts/packages require build lint
	@$(MAKE) $(IN_PARALLEL) --keep-going --output-sync lint-layout lint-shell lint-python \
		$(SOURCES:%.c=$(BUILD)/lint/%.o)

lint-layout:
	@$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)
	@shfmt -i 4 -d $(SHELL_FILES)

lint-shell:
	@shellcheck --external-sources $(SHELL_FILES)

lint-python: $(filter $(OWN_RUFF),$(RUFF))
	@$(RUFF) check --quiet --no-cache $(PYTHON_FILES) $(PYTHON_TESTS)
	@$(RUFF) format --quiet --no-cache --diff $(PYTHON_FILES) $(PYTHON_TESTS)
	@mypy --config-file tests/bench/pyproject.toml --cache-dir $(BUILD)/lint/mypy \
		--no-error-summary $(PYTHON_FILES)

$(OWN_RUFF):
	$(call step,pip ) python3 -m venv $(@D)/.. && \
		$(@D)/pip install --quiet --disable-pip-version-check ruff==$(RUFF_VERSION)

$(BUILD)/lint/%.o: %.c .clang-tidy
	$(call step,lint) $(CC) $(KILN_CFLAGS) $(LLVM_CFLAGS) -O2 -Werror -MMD -MP -c $< -o $@
	@$(CLANG_TIDY) --quiet $< -- $(KILN_CFLAGS) $(LLVM_CFLAGS) -fno-caret-diagnostics

format: $(filter $(OWN_RUFF),$(RUFF))
	@$(RUFF) format --quiet --no-cache $(PYTHON_FILES) $(PYTHON_TESTS)
	@$(CLANG_FORMAT) -i $(C_FILES)
	@shfmt -i 4 -w $(SHELL_FILES)

-include $(wildcard $(SOURCES:%.c=$(BUILD)/%.d) $(SOURCES:%.c=$(BUILD)/lint/%.d))
