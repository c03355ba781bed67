# make test-tvm-logs  replays and checks the logs in $KILN_TVM_LOGS, and prints a test's line for each

folders.import = tvm $(COMPILER)
folders.convert = tvm $(COMPILER)
SANITIZED_TESTS += import convert

.PHONY: test-tvm-logs
test-tvm-logs:
	@scripts/packages require build tune
	@$(MAKE) $(IN_PARALLEL) commands
	@PATH="$(abspath $(BUILD))/bin:$$PATH" tests/replay-tvm-logs
