# The GPU sketches, checked without a GPU. tests/gpu says what it checks.

.PHONY: test-gpu

test-gpu:
	@scripts/packages install build tune
	@$(MAKE) $(IN_PARALLEL) commands
	@KILN_BUILD="$(BUILD)" tests/gpu
