# make runner                                   builds only `run`, which needs no LLVM
# make runner CROSS_COMPILE=aarch64-linux-gnu-  builds it for another machine; so does CC=...
#
# Jansson and xxHash are linked in, so the machine that runs it needs only its C library, and
# libgomp for kernels with threads. `run --emulate` finds it where it is left.

RUNNER_CC = $(if $(CROSS_COMPILE),$(CROSS_COMPILE)gcc,$(CC))
RUNNER_ARCH = $(firstword $(subst -, ,$(shell $(RUNNER_CC) -dumpmachine)))
RUNNER_BUILD = $(BUILD)/runner/$(RUNNER_ARCH)
RUNNER = $(LIBEXEC)/$(RUNNER_ARCH)/kiln-run
RUNNER_LIBS = -l:libjansson.a -l:libxxhash.a -lm -ldl -pthread

.PHONY: runner

runner:
	@command -v $(firstword $(RUNNER_CC)) >/dev/null || { \
		echo "kiln: there is no $(RUNNER_CC); see \`scripts/packages install aarch64\`" >&2; exit 1; }
	@$(if $(filter aarch64,$(filter-out $(shell uname -m),$(RUNNER_ARCH))),\
		scripts/packages mention aarch64)
	@$(MAKE) $(IN_PARALLEL) BUILD=$(RUNNER_BUILD) CC="$(RUNNER_CC)" LLVM_CONFIG= \
		AR="$(shell $(RUNNER_CC) -print-prog-name=ar 2>/dev/null)" KILN_LIBS="$(RUNNER_LIBS)" \
		FOLDERS="measure database record task target workload store base" \
		$(RUNNER_BUILD)/libexec/kiln/kiln-run
	@install -D -C $(RUNNER_BUILD)/libexec/kiln/kiln-run $(RUNNER)
	@echo $(RUNNER)
