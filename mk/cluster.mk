# make test-cluster  tests tuning over ssh, on Slurm and for aarch64; it needs root
# make test-endings  checks that 300 short tunes beside a busy process all end by themselves
# make bench-stages  measures what each stage costs, and so how throughput grows with hosts

.PHONY: test-cluster test-endings bench-stages

test-cluster:
	@scripts/packages install build tune test cluster aarch64
	@$(MAKE) $(IN_PARALLEL) commands test-programs
	@$(MAKE) runner >/dev/null
	@$(MAKE) runner CROSS_COMPILE=aarch64-linux-gnu- >/dev/null
	@KILN_BUILD="$(abspath $(BUILD))" tests/cluster/run tests/cluster

test-endings:
	@scripts/packages require build tune
	@$(MAKE) $(IN_PARALLEL) commands
	@PATH="$(abspath $(BUILD))/bin:$$PATH" tests/endings $(TUNES)

bench-stages:
	@scripts/packages require build tune
	@$(MAKE) $(IN_PARALLEL) commands
	@PATH="$(abspath $(BUILD))/bin:$$PATH" tests/bench/stages $(BENCH)
