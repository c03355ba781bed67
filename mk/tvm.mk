# make test-tvm-logs  replays and checks the logs in $KILN_TVM_LOGS, and prints a test's line for each

.PHONY: test-tvm-logs
test-tvm-logs:
	@scripts/packages require build tune
	@$(MAKE) $(IN_PARALLEL) commands
	@PATH="$(abspath $(BUILD))/bin:$$PATH" tests/replay-tvm-logs
