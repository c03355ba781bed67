# Exporting and comparing kernels.

# The assembler reads it, so the compiler's list of dependencies lacks it.
$(BUILD)/lib/export/python.o: lib/export/binding.py

# Tunes kernels with a run-time size, and races them against kernels for one size each.
# BENCH=--help lists the options.
.PHONY: bench-sizes
bench-sizes:
	@scripts/packages require build tune
	@$(MAKE) $(IN_PARALLEL) commands $(BUILD)/tests/race_sizes
	PATH="$(abspath $(BUILD))/bin:$$PATH" tests/bench/sizes --folder "$(BUILD)/bench-sizes" $(BENCH)
