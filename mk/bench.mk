# The rules behind `make bench`. tests/bench/run lists its settings.

PEERS ?= $(HOME)/.cache/kiln-peers
# Not from the environment, where tcsh puts the name of the user's group.
GROUP = operators
BENCH_SOURCES = $(wildcard tests/bench/*.c)
BENCH_PROGRAMS = $(addprefix $(BUILD)/bench/bin/,ceiling time_export time_blas)
CONTEST = $(addprefix $(BUILD)/tests/bench/,contest.o stopwatch.o) $(call archives,$(PLAIN_FOLDERS))
ONEDNN_HEADER = oneapi/dnnl/dnnl.h
PEER_ONEDNN = -isystem $(PEERS)/include -L$(PEERS)/lib -Wl,-rpath,$(abspath $(PEERS))/lib
ONEDNN_FLAGS = $(if $(wildcard $(PEERS)/include/$(ONEDNN_HEADER)),$(PEER_ONEDNN))

.PHONY: bench bench-programs bench-onednn

bench:
	@scripts/packages install build tune
	@[ "$(GROUP)" != operators ] || tests/bench/provide "$(PEERS)"
	@$(MAKE) $(IN_PARALLEL) commands bench-programs
	@GROUP="$(GROUP)" PEERS="$(PEERS)" tests/bench/run "$(BUILD)"

test-programs: $(BUILD)/bench/bin/time_export

bench-programs: $(BENCH_PROGRAMS) bench-onednn
	@:

$(BUILD)/bench/bin/time_%: $(BUILD)/tests/bench/time_%.o $(CONTEST)
	$(call link,$(KILN_LIBS))

$(BUILD)/bench/bin/ceiling: tests/bench/ceiling.c $(BUILD)/tests/bench/stopwatch.o
	$(call step,cc  ) $(CC) $(KILN_CFLAGS) -O2 -march=native -ffp-contract=fast -fopenmp $^ -o $@

$(BUILD)/lint/tests/bench/ceiling.o: KILN_CFLAGS += -fopenmp

# Built every time, since which oneDNN there is, if any, may have changed.
bench-onednn: tests/bench/time_onednn.c tests/bench/onednn_api.c $(CONTEST)
	@mkdir -p $(BUILD)/bench/bin && rm -f $(BUILD)/bench/bin/time_onednn
	@if $(CC) $(CPPFLAGS) $(ONEDNN_FLAGS) -E -include $(ONEDNN_HEADER) - </dev/null >/dev/null 2>&1; then \
		$(CC) $(KILN_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(ONEDNN_FLAGS) $(LDFLAGS) $^ -ldnnl $(KILN_LIBS) \
			-o $(BUILD)/bench/bin/time_onednn; \
	fi
